"""Plans the joins and the features of related tables, and makes labeled rows from a log."""
