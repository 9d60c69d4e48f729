"""Shapley values, and the reasons that are derived from them."""
