"""Feature transformers, one for each kind of column, fitted anew on each training fold."""
