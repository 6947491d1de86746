"""The entries: one folder a method."""
