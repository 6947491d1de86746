"""Feng's Table 2 on one split, but for UMAP. Scaling, LASSO and the spectral embedding are lasso_spectral_rf's."""

import warnings

import numpy as np
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import Isomap
from sklearn.preprocessing import KernelCenterer

from harness.contract.storage import load_sample
from harness.execution.step import Needs, Work
from harness.steps.split_data import SplitData
from harness.studies.steps.blocks import ALL, LASSO, ColumnBlock, Widths, save_blocks

PAPER_SEED = 42


class Reduction(SplitData):
    dimensions: list[int]
    ica_iterations: int


@Needs(isolation=True, labels=True)
def grid_reduce(given: Reduction, work: Work) -> Widths:
    method, context, train = given.method.load(), given.method.context(work), given.training_set()
    scaler, x = method.Scaler.fit(train.samples)
    held_out = scaler.rows([load_sample(file.path) for file in given.test])
    selected = method.select_by_lasso(x, train, context)
    blocks: dict[str, ColumnBlock] = {ALL: (x, held_out), LASSO: (x[:, selected], held_out[:, selected])}

    neighbours = context.settings["neighbours"]
    isomap_neighbours = min(neighbours, len(x) - 1)
    rank, isomap_rank = int(np.linalg.matrix_rank(x)), _isomap_rank(x, isomap_neighbours)
    for wanted in given.dimensions:
        reducers = {
            "PCA": PCA(min(wanted, rank), random_state=PAPER_SEED),
            "ICA": FastICA(min(wanted, rank), random_state=PAPER_SEED, max_iter=given.ica_iterations),
            # ARPACK, the default on larger cohorts, starts from a random vector.
            "Isomap": Isomap(
                n_components=min(wanted, isomap_rank), n_neighbors=isomap_neighbours, eigen_solver="dense"
            ),
        }
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            blocks |= {f"{name}-{wanted}": (r.fit_transform(x), r.transform(held_out)) for name, r in reducers.items()}
        embedding, embedded = method.fit_embedding(x, wanted, neighbours)
        blocks[f"spectral-{wanted}"] = embedded, np.array([method.place(embedding, row) for row in held_out])
    return save_blocks(blocks, work.out)


def _isomap_rank(x: np.ndarray, neighbours: int) -> int:
    """Geodesic distances are not Euclidean: only the positive eigenvalues of their kernel give coordinates."""
    distances = Isomap(n_components=1, n_neighbors=neighbours, eigen_solver="dense").fit(x).dist_matrix_
    values = np.linalg.eigvalsh(KernelCenterer().fit_transform(-0.5 * distances**2))
    return int((values > 1e-8 * values.max()).sum())
