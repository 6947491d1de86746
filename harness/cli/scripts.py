"""What an entry's `train.py` and `eval.py` call."""

import sys
from pathlib import Path

from harness.cli import main


def train(script: str) -> None:
    main(["train", str(Path(script).resolve().parent), *sys.argv[1:]])


def evaluate(script: str) -> None:
    """Of the bundle named first, or else of the entry's own `weights/`."""
    folder, arguments = str(Path(script).resolve().parent), sys.argv[1:]
    bundle = [] if arguments and not arguments[0].startswith("-") else [folder]
    main(["evaluate", *bundle, *arguments, "--entry", folder])
