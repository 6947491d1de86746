"""The co-occurrence features Imc2 and MCC, in the rare cases where PyRadiomics' value depends on how it rounds.

Where the levels of neighbours are independent, both are the root of zero. Rounding makes that slightly positive or
slightly negative, and PyRadiomics leaves a direction with a negative one out of the mean. That happens in tiny or
nearly flat regions. The same directions drop out here only if the sums are taken in the same order.

`pair_counts` is always indexed by (direction, row, column), with a row and a column for each of the grey `levels`
that occur. MCC is the root of the second eigenvalue of Haralick's matrix Q, which is
Q(i, j) = Σₖ p(i, k) p(j, k) / (p(i) p(k)).
"""

import numpy as np

from harness.imaging.radiomics_engine.glcm_formulas import EPSILON

# The axes of the counts, and of PyRadiomics' array of probabilities. Only the latter ends with the directions.
_ROW_AXIS = 1
_COLUMN_AXIS = 2
_MATRIX_AXES = (_ROW_AXIS, _COLUMN_AXIS)
_DIRECTION_AXIS = 3

_MOST_ABSENT_LEVELS = 2
"""At most this many absent levels are added in `_probabilities_as_in_pyradiomics`.

More would change nothing: the layout in memory depends only on whether none, one or several are absent.
"""


def imc2(pair_counts: np.ndarray, levels: np.ndarray) -> float:
    """Gives the second informational measure of correlation, averaged over the directions."""
    joint = _probabilities_as_in_pyradiomics(pair_counts, levels)
    if_independent = _product_of_marginals(joint)
    mutual_information = _entropies(if_independent) - _entropies(joint)
    return _mean_of_real_roots(1 - np.e ** (-2 * mutual_information))


def mcc_of_independent_levels(pair_counts: np.ndarray, levels: np.ndarray) -> float:
    """Gives the mean MCC where it is nearly 0 in some direction. Q is summed term by term, in PyRadiomics' order."""
    probabilities = _probabilities_as_in_pyradiomics(pair_counts, levels)
    joint = _directions_first(probabilities)
    row_shares = _directions_first(probabilities.sum(_COLUMN_AXIS))
    column_shares = _directions_first(probabilities.sum(_ROW_AXIS))

    q_matrices = np.zeros(joint.shape)
    for k in range(len(levels)):
        column = joint[:, :, k]
        denominators = row_shares * column_shares[:, k, None] + EPSILON
        q_matrices += column[:, :, None] * column[:, None] / denominators[:, :, None]
    return _mean_mcc(q_matrices)


def mcc_of_rare_levels(pair_counts: np.ndarray) -> float:
    """Gives the mean MCC of a very large region, in which `EPSILON` is no longer small beside p(i) p(k)."""
    filled_matrices = pair_counts[pair_counts.any(axis=_MATRIX_AXES)]
    joint = filled_matrices / filled_matrices.sum(_MATRIX_AXES, keepdims=True)
    q_matrices = (joint / (_product_of_marginals(joint) + EPSILON)) @ joint
    return _mean_mcc(q_matrices)


def _product_of_marginals(joint: np.ndarray) -> np.ndarray:
    return joint.sum(_COLUMN_AXIS, keepdims=True) * joint.sum(_ROW_AXIS, keepdims=True)


def _entropies(probabilities: np.ndarray) -> np.ndarray:
    return -(probabilities * np.log2(probabilities + EPSILON)).sum(_MATRIX_AXES)


def _mean_mcc(q_matrices: np.ndarray) -> float:
    ascending_eigenvalues = np.sort(np.linalg.eigvals(q_matrices))
    return _mean_of_real_roots(ascending_eigenvalues[:, -2])


def _mean_of_real_roots(squares: np.ndarray) -> float:
    """Averages the square roots, and leaves out those that are not a number."""
    with np.errstate(invalid="ignore"):
        roots = np.sqrt(squares).real
    roots = roots[~np.isnan(roots)]
    return roots.mean() if roots.size else np.nan


def _directions_first(pyradiomics_array: np.ndarray) -> np.ndarray:
    """Drops the first axis, which has a length of 1, and moves the directions from the last axis to the front."""
    return np.moveaxis(pyradiomics_array[0], -1, 0)


def _probabilities_as_in_pyradiomics(pair_counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Gives p(i, j) by (0, row, column, direction), without the directions that have no pair.

    The first axis has a length of 1, as in PyRadiomics. NumPy sums values in the order in which they lie in memory.
    PyRadiomics deletes the levels that are absent, which changes that order. So absent levels are added here, only to
    be deleted in the same way.
    """
    level_count = len(levels)
    highest_level = levels[-1]
    absent_rows = np.arange(level_count, min(highest_level, level_count + _MOST_ABSENT_LEVELS))
    row_count = level_count + len(absent_rows)
    matrices = np.zeros((1, row_count, row_count, len(pair_counts)))
    matrices[0, :level_count, :level_count] = np.moveaxis(pair_counts, 0, -1)
    matrices = np.delete(matrices, absent_rows, _ROW_AXIS)
    matrices = np.delete(matrices, absent_rows, _COLUMN_AXIS)

    empty_directions = np.flatnonzero(~pair_counts.any(axis=_MATRIX_AXES))
    if len(empty_directions):
        matrices = np.delete(matrices, empty_directions[None], _DIRECTION_AXIS)
    matrices /= matrices.sum(_MATRIX_AXES, keepdims=True)
    return matrices
