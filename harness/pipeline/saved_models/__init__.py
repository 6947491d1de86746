"""What `train` adds to a bundle, and what `predict` and `evaluate` check against it."""
