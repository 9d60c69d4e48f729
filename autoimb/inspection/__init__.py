"""Analyses of a fitted model: importance, segments, baselines and strategy comparisons."""
