"""What `python -m harness` runs."""

from harness.cli import main

main()
