"""One trial: its search space, its pipeline, its cross-validation and its stored result."""
