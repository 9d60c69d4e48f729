"""The time column, panels, and the features that come from each entity's history."""
