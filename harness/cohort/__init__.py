"""From a benchmark file to a checked cohort and its folds."""
