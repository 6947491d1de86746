"""Feng's UMAP on one split. A step of its own, so that few processes pay for compiling UMAP."""

from typing import Any

import numpy as np

from harness.execution.steps import Work
from harness.execution.steps.studies.blocks import ALL, Block, load_blocks, save_blocks


def run(work: Work) -> dict[str, Any]:
    import numba
    from umap import UMAP  # An optional extra.

    numba.set_num_threads(1)  # Placing one row is less work than waking threads for it.
    x, held_out = load_blocks(work.files["blocks"])[ALL]
    blocks: dict[str, Block] = {}
    for wanted in work.spec["dimensions"]:
        umap = UMAP(
            n_components=min(wanted, len(x) - 2),  # Its spectral start allows no more.
            n_neighbors=min(15, len(x) - 1),
            min_dist=0.1,
            n_epochs=work.spec["epochs"],
            random_state=42,
            n_jobs=1,
        ).fit(x)
        # One at a time: in a batch, a patient's place would depend on who else is held out.
        blocks[f"UMAP-{wanted}"] = umap.embedding_, np.vstack([umap.transform(row[None]) for row in held_out])
    save_blocks(blocks, work.out)
    return {"columns": {name: block[0].shape[1] for name, block in blocks.items()}}
