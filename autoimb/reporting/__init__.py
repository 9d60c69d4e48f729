"""A run's summary, and its presentation as text, as HTML and in notebooks."""
