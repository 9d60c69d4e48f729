"""From finished trials to the exported ensemble."""
