"""One function for each thing that a user does. `harness.cli` turns arguments into calls of these."""
