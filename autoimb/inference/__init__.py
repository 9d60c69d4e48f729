"""Decisions made once for a table: column types, target, entities, leakage and duplicates."""
