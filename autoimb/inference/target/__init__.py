"""Parsing the target, and inferring the task."""
