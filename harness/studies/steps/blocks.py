"""The named blocks of columns that pass between the grid's steps, and the names of the models that use them.

A block is all features of one split, those that LASSO selects, or a *fusion*: a reduction to a few dimensions.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.contract.storage import load_values, save_values
from harness.execution.step import Values

BLOCKS_FILE = "blocks.safetensors"
_TRAINING_ROWS_KEY = "training_rows"
"""In the file, a block's held-out rows follow its training rows. This key holds the number of training rows."""

ALL_FEATURES = "all features"
LASSO = "LASSO"
_NAME_SEPARATOR = " + "


class ColumnBlock(NamedTuple):
    """The same columns, for a split's training lesions and for its held-out lesions."""

    training: np.ndarray
    held_out: np.ndarray


class BlockWidths(Values):
    """The output of a step that makes blocks. It writes the blocks themselves into `BLOCKS_FILE`."""

    columns: dict[str, int]
    """The number of columns of each block."""


def fusion_name(fusion: str, dimensions: int) -> str:
    """Names a fusion's block, as in `PCA-20`."""
    return f"{fusion}-{dimensions}"


def feature_set_name(blocks: Sequence[str]) -> str:
    """Names the blocks that a model uses together, as in `LASSO + PCA-20`."""
    return _NAME_SEPARATOR.join(blocks)


def model_name(predictor: str, blocks: Sequence[str]) -> str:
    """Names a model, as in `RF + LASSO + PCA-20`."""
    return f"{predictor}{_NAME_SEPARATOR}{feature_set_name(blocks)}"


def predictor_of(model: str) -> str:
    """Gives `RF` for `RF + LASSO + PCA-20`."""
    predictor, *_ = model.split(_NAME_SEPARATOR)
    return predictor


def save_blocks(blocks: dict[str, ColumnBlock], folder: Path) -> BlockWidths:
    """Writes the blocks into a step's folder. A block with NaN or infinity raises `ValueError`."""
    stacked_blocks = {name: np.vstack([block.training, block.held_out]) for name, block in blocks.items()}
    if broken_names := [name for name, rows in stacked_blocks.items() if not np.isfinite(rows).all()]:
        raise ValueError(f"{', '.join(broken_names)} gave values that are not finite")
    any_block = next(iter(blocks.values()))
    save_values({_TRAINING_ROWS_KEY: len(any_block.training), **stacked_blocks}, folder / BLOCKS_FILE)
    return BlockWidths(columns={name: rows.shape[1] for name, rows in stacked_blocks.items()})


def load_blocks(path: Path) -> dict[str, ColumnBlock]:
    stacked_blocks = load_values(path)
    training_rows = stacked_blocks.pop(_TRAINING_ROWS_KEY)
    return {name: ColumnBlock(rows[:training_rows], rows[training_rows:]) for name, rows in stacked_blocks.items()}
