"""Fitted estimators as arrays, and their ensemble."""
