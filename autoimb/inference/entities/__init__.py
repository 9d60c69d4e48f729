"""Columns that identify an entity, such as a customer, that has several rows."""
