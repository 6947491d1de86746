"""Imc2 and MCC in the rare cases where PyRadiomics' value depends on how it rounds.

Where the levels of neighbours are independent, both are the root of zero. Rounding makes that slightly positive or
slightly negative, and PyRadiomics leaves a direction with a negative one out of the mean. That happens in tiny or
nearly flat regions. The same directions drop out here only if the sums are taken in the same order.
"""

import numpy as np

EPSILON = np.spacing(1)


def imc2(counts: np.ndarray, levels: np.ndarray) -> float:
    """`counts` is (direction, level, level), for the `levels` that occur."""
    joint = _probabilities(counts, levels)
    independent = joint.sum(2, keepdims=True) * joint.sum(1, keepdims=True)
    of_joint, of_independent = (-(p * np.log2(p + EPSILON)).sum((1, 2)) for p in (joint, independent))
    return _mean_root(1 - np.e ** (-2 * (of_independent - of_joint)))


def mcc_of_independent_levels(counts: np.ndarray, levels: np.ndarray) -> float:
    """The arguments are those of `imc2`."""
    joint = _probabilities(counts, levels)
    joint, of_rows, of_columns = (np.moveaxis(own[0], -1, 0) for own in (joint, joint.sum(2), joint.sum(1)))
    transitions = np.zeros(joint.shape)
    for column, share in zip(joint.transpose(2, 0, 1), of_columns.T, strict=True):
        transitions += column[:, :, None] * column[:, None] / (of_rows * share[:, None] + EPSILON)[:, :, None]
    return _mcc(transitions)


def mcc_of_rare_levels(counts: np.ndarray) -> float:
    """For a very large region, in which EPSILON is no longer small beside p(i) p(j). No direction is empty."""
    joint = counts / counts.sum((1, 2), keepdims=True)
    return _mcc(joint / (joint.sum(2, keepdims=True) * joint.sum(1, keepdims=True) + EPSILON) @ joint)


def _mcc(transitions: np.ndarray) -> float:
    return _mean_root(np.sort(np.linalg.eigvals(transitions))[:, -2])


def _mean_root(squares: np.ndarray) -> float:
    with np.errstate(invalid="ignore"):
        roots = np.sqrt(squares).real
    roots = roots[~np.isnan(roots)]
    return roots.mean() if roots.size else np.nan


def _probabilities(counts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(1, level, level, direction). NumPy sums in the order of the memory, which `delete` lays out as PyRadiomics'."""
    # Only whether none, one or more levels are absent matters to the layout.
    absent = np.arange(len(levels), min(levels[-1], len(levels) + 2))
    matrix = np.zeros((1, len(levels) + len(absent), len(levels) + len(absent), len(counts)))
    matrix[0, : len(levels), : len(levels)] = np.moveaxis(counts, 0, -1)
    matrix = np.delete(np.delete(matrix, absent, 1), absent, 2)
    if len(empty := np.flatnonzero(~counts.any(axis=(1, 2)))):
        matrix = np.delete(matrix, empty[None], 3)
    matrix /= matrix.sum((1, 2), keepdims=True)
    return matrix
