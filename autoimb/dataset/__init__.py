"""The typed training table, with named feature blocks."""
