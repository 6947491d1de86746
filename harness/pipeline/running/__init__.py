"""The third stage: running the entries' tasks, and storing their outputs as the records of a run."""
