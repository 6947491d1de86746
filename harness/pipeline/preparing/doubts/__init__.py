"""The doubts that need a cohort's images, or a saved model. Those of the table alone are in `harness.cohort`."""
