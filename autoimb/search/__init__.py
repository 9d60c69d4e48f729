"""The hyperparameter search: its portfolio, Optuna study, promotions and time budget."""
