"""The samplers that a search chooses from, all with imbalanced-learn's `fit_resample`."""
