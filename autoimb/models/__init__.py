"""The estimators that a search chooses from, and their export as arrays."""
