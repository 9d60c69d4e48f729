"""Fitting calibration, thresholds and prediction intervals to out-of-fold scores."""
