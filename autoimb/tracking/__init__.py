"""Logging to MLflow. A failure here never stops a fit or loses its model."""
