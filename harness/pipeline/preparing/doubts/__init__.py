"""The doubts that need a cohort's images, or a frozen model. Those of the table alone are in `cohort`."""
