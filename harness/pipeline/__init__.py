"""The coordinator: it checks a cohort, plans each entry's tasks, runs them and records the outcome."""
