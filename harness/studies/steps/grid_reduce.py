"""Makes the blocks of columns of Feng's Table 2 on one split, except for UMAP's.

Scaling, LASSO and the spectral embedding are the stages of the entry lasso_spectral_rf.
"""

import warnings
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import Isomap
from sklearn.preprocessing import KernelCenterer

from harness.contract.storage import load_sample
from harness.execution.step import StepContext, StepRequirements
from harness.steps.split_data import SplitData
from harness.studies.steps.blocks import ALL_FEATURES, LASSO, BlockWidths, ColumnBlock, fusion_name, save_blocks

PAPER_SEED = 42
_LEAST_EIGENVALUE_SHARE = 1e-8
"""An eigenvalue counts as positive above this share of the largest."""


class GridReduceInput(SplitData):
    """One split, and the numbers of dimensions to which its features are reduced."""

    dimensions: list[int]
    ica_iterations: int


@StepRequirements(isolation=True, labels=True)
def grid_reduce(split: GridReduceInput, step_context: StepContext) -> BlockWidths:
    """Fits each selection and reduction on the training rows, and saves the blocks.

    A block gets fewer dimensions than its name says if the training rows allow no more.
    """
    entry = split.method.load()
    context = split.method.context(step_context)
    training_set = split.training_set()
    scaler, training = entry.Scaler.fit(training_set.samples)
    held_out = scaler.rows([load_sample(file.path) for file in split.test])
    features = ColumnBlock(training, held_out)
    selected = entry.select_by_lasso(training, training_set, context)
    blocks = {ALL_FEATURES: features, LASSO: ColumnBlock(training[:, selected], held_out[:, selected])}

    neighbours = context.settings["neighbours"]
    isomap_neighbours = min(neighbours, len(training) - 1)
    linear_rank = int(np.linalg.matrix_rank(training))
    isomap_rank = _isomap_rank(training, isomap_neighbours)
    for dimensions in split.dimensions:
        linear_dimensions = min(dimensions, linear_rank)
        reducers = {
            "PCA": PCA(linear_dimensions, random_state=PAPER_SEED),
            "ICA": FastICA(linear_dimensions, random_state=PAPER_SEED, max_iter=split.ica_iterations),
            "Isomap": _isomap(min(dimensions, isomap_rank), isomap_neighbours),
        }
        for fusion, reducer in reducers.items():
            blocks[fusion_name(fusion, dimensions)] = _reduce(reducer, features)
        blocks[fusion_name("spectral", dimensions)] = _embed_spectrally(entry, features, dimensions, neighbours)
    return save_blocks(blocks, step_context.out)


def _reduce(reducer: Any, features: ColumnBlock) -> ColumnBlock:
    """Fits the reducer on the training rows, and applies it to the held-out rows too."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        training = reducer.fit_transform(features.training)
        return ColumnBlock(training, reducer.transform(features.held_out))


def _embed_spectrally(entry: ModuleType, features: ColumnBlock, dimensions: int, neighbours: int) -> ColumnBlock:
    embedding, training = entry.fit_embedding(features.training, dimensions, neighbours)
    held_out = np.array([entry.embed_row(embedding, row) for row in features.held_out])
    return ColumnBlock(training, held_out)


def _isomap(dimensions: int, neighbours: int) -> Isomap:
    # The default solver on larger cohorts, ARPACK, would start from a random vector.
    return Isomap(n_components=dimensions, n_neighbors=neighbours, eigen_solver="dense")


def _isomap_rank(training: np.ndarray, neighbours: int) -> int:
    """Gives the most dimensions that Isomap can give for these rows.

    Its geodesic distances are not Euclidean, and only the positive eigenvalues of their kernel give coordinates.
    """
    distances = _isomap(1, neighbours).fit(training).dist_matrix_
    kernel = KernelCenterer().fit_transform(-0.5 * distances**2)
    eigenvalues = np.linalg.eigvalsh(kernel)
    return int(np.count_nonzero(eigenvalues > _LEAST_EIGENVALUE_SHARE * eigenvalues.max()))
