"""Serialization that lets model.pkl load without autoimb."""
