"""Statistics and tables, from a run's folder alone."""
