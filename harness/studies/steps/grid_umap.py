"""Makes Feng's UMAP blocks on one split. It is a step of its own, so that few processes pay for compiling UMAP."""

import numpy as np

from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.studies.steps.blocks import ALL_FEATURES, BlockWidths, ColumnBlock, fusion_name, load_blocks, save_blocks

_NEIGHBOURS = 15
_MIN_DISTANCE = 0.1
_SEED = 42


class GridUmapInput(Values):
    """One split's scaled features, and the numbers of dimensions to which they are reduced."""

    blocks: File
    dimensions: list[int]
    epochs: int | None
    """With None, UMAP chooses the number of epochs."""


@StepRequirements()  # No isolation: this step runs no entry's code, and the container image has no UMAP.
def grid_umap(request: GridUmapInput, step_context: StepContext) -> BlockWidths:
    """Fits UMAP on the training rows for each number of dimensions, embeds the held-out rows, and saves the blocks."""
    import numba
    from umap import UMAP  # An optional extra.

    numba.set_num_threads(1)  # Embedding one row is less work than waking threads for it.
    features = load_blocks(request.blocks.path)[ALL_FEATURES]
    training_rows = len(features.training)
    most_dimensions = training_rows - 2  # UMAP's spectral initialisation allows no more.
    blocks = {}
    for dimensions in request.dimensions:
        umap = UMAP(
            n_neighbors=min(_NEIGHBOURS, training_rows - 1),
            n_components=min(dimensions, most_dimensions),
            min_dist=_MIN_DISTANCE,
            n_epochs=request.epochs,
            random_state=_SEED,
            n_jobs=1,
        )
        umap.fit(features.training)
        # One row at a time: in a batch, a patient's coordinates would depend on who else is held out.
        held_out = np.vstack([umap.transform(row[None]) for row in features.held_out])
        blocks[fusion_name("UMAP", dimensions)] = ColumnBlock(umap.embedding_, held_out)
    return save_blocks(blocks, step_context.out)
