"""Feng's UMAP on one split. A step of its own, so that few processes pay for compiling UMAP."""

import numpy as np

from harness.execution.step import File, Needs, Values, Work
from harness.studies.steps.blocks import ALL, ColumnBlock, Widths, load_blocks, save_blocks


class Embedding(Values):
    blocks: File
    dimensions: list[int]
    epochs: int | None


@Needs()  # It runs no entry's code, and the container image has no UMAP.
def grid_umap(given: Embedding, work: Work) -> Widths:
    import numba
    from umap import UMAP  # An optional extra.

    numba.set_num_threads(1)  # Placing one row is less work than waking threads for it.
    x, held_out = load_blocks(given.blocks.path)[ALL]
    blocks: dict[str, ColumnBlock] = {}
    for wanted in given.dimensions:
        size, near = min(wanted, len(x) - 2), min(15, len(x) - 1)  # Its spectral start allows no larger size.
        umap = UMAP(n_neighbors=near, n_components=size, min_dist=0.1, n_epochs=given.epochs, random_state=42, n_jobs=1)
        umap.fit(x)
        # One at a time: in a batch, a patient's place would depend on who else is held out.
        blocks[f"UMAP-{wanted}"] = umap.embedding_, np.vstack([umap.transform(row[None]) for row in held_out])
    return save_blocks(blocks, work.out)
