"""Inferring a column's type, and fitting its parser."""
