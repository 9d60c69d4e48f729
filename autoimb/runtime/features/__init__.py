"""Applying the feature encoders that autoimb.features fits."""
