"""Features from related tables. A *lookup* has one row for each key, and a *child* any number."""
