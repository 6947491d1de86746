"""Which steps a command needs, and in what order."""
