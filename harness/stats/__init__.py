"""Pure functions on arrays. docs/statistics.md gives the rules and their reasons."""
