"""First stage: from a benchmark file to a checked cohort whose scans are in the cache."""
