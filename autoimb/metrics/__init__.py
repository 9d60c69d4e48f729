"""Metrics, relevance and utility. All take row weights."""
