"""From scores to predictions: calibration, thresholds, costs and prediction intervals."""
