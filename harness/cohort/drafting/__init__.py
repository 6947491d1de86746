"""The guesses from which `init` drafts a benchmark file."""
