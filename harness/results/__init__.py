"""What a command finds, and where it is kept: the schema, the table of predictions, a run's folder, and outputs."""
