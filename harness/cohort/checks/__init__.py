"""What can be wrong or doubtful in a table although every cell can be read."""
