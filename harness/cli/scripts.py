"""What an entry's `train.py` and `eval.py` call. Each gives its own `__file__` as `script`."""

import sys
from pathlib import Path

from harness.cli import main


def train(script: str) -> None:
    """Runs the `train` command for the entry in the script's folder."""
    entry_folder = Path(script).resolve().parent
    main(["train", str(entry_folder), *sys.argv[1:]])


def evaluate(script: str) -> None:
    """Runs the `evaluate` command on the bundle that is named first, or else on the entry's own `weights/`."""
    entry_folder = str(Path(script).resolve().parent)
    arguments = sys.argv[1:]
    names_a_bundle = bool(arguments) and not arguments[0].startswith("-")
    if not names_a_bundle:
        arguments.insert(0, entry_folder)
    main(["evaluate", *arguments, "--entry", entry_folder])
