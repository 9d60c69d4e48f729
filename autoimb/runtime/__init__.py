"""The prediction code that is embedded in model.pkl. It imports nothing else of autoimb.

Terms: a *cell* is one raw value of a table, and a *level* one value of a category. An *entity*,
such as a customer, has several rows. A row is *flagged* if it is predicted to be rare. `scores` are
the ensemble's calibrated outputs, and `decimal` is the table's decimal mark.
"""
