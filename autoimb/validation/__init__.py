"""Cross-validation folds, and the estimates that come from out-of-fold scores."""
