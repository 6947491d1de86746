"""The clinical baseline."""
