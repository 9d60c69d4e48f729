"""Drift of the columns and scores of new rows."""
