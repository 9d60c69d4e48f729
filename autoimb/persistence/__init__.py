"""The run directory and the model file."""
