"""Named blocks of columns, for the training and the held-out rows of one split, as they pass between steps."""

from pathlib import Path

import numpy as np

from harness.contract.storage import load_values, save_values
from harness.execution.step import Values

ColumnBlock = tuple[np.ndarray, np.ndarray]
"""(training rows, held-out rows)"""

FILE = "blocks.safetensors"
ALL = "all features"
LASSO = "LASSO"


class Widths(Values):
    """The step also writes `FILE`."""

    columns: dict[str, int]


def save_blocks(blocks: dict[str, ColumnBlock], folder: Path) -> Widths:
    training_rows = len(next(iter(blocks.values()))[0])
    stacked = {name: np.vstack(block) for name, block in blocks.items()}
    if broken := [name for name, values in stacked.items() if not np.isfinite(values).all()]:
        raise ValueError(f"{', '.join(broken)} gave values that are not finite")
    save_values({"training_rows": training_rows, **stacked}, folder / FILE)
    return Widths(columns={name: values.shape[1] for name, values in stacked.items()})


def load_blocks(path: Path) -> dict[str, ColumnBlock]:
    stacked = load_values(path)
    rows = stacked.pop("training_rows")
    return {name: (values[:rows], values[rows:]) for name, values in stacked.items()}
