"""Third stage: running the entries' tasks, and turning their outputs into a run's records."""
