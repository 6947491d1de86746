"""Features of the grey level co-occurrence matrix (Haralick et al. 1973), averaged over the directions."""

import math

import numpy as np

from harness.imaging.radiomics_engine import glcm_rounding
from harness.imaging.radiomics_engine.binning import Binned
from harness.imaging.radiomics_engine.compiled import compiled

EPSILON = 2.0**-52
"""PyRadiomics adds it to products of two probabilities. For rare levels in a large lesion, that shows."""
INVERSE_VARIANCE, IMC2, MCC = 15, 22, 23
# Below these, rounding decides in PyRadiomics whether a direction counts.
LEAST_IMC2, LEAST_MCC = 5e-4, 5e-5
# With a level that is rarer than this, EPSILON is too large for the symmetric form of MCC's matrix.
LEAST_SHARE = 2e-6
MAX_DENSE_CELLS = 2**21
"""Of all directions together: 400 levels in 13 directions. With more, sparse matrices are smaller and faster."""
FEW_LEVELS = 64
"""So few are never worth a sparse matrix, however many directions there are."""


def features(image: Binned) -> np.ndarray:
    """In the order of `names.FEATURES`."""
    levels = len(image.levels) - 1
    if levels > FEW_LEVELS and len(image.lattice.steps) * levels**2 > MAX_DENSE_CELLS:
        return _from_sparse_matrices(image)
    return _from_dense_matrices(image)


def _from_sparse_matrices(image: Binned) -> np.ndarray:
    from scipy.sparse import tril  # slow to import, and seldom needed

    from harness.imaging.radiomics_engine import glcm_sparse

    by_direction = []
    for step in image.lattice.steps:
        counts = glcm_sparse.cooccurrences(image, step)
        if counts.nnz:
            lower = tril(counts)
            cells = np.column_stack([lower.row, lower.col, lower.data]).astype(np.int64)
            found, _, _ = _of_cells(cells, image.levels[1:])
            found[MCC] = glcm_sparse.mcc(counts)
            by_direction.append(found)
    if not by_direction:
        return _without_pairs(len(image.lattice.steps), is_flat=False)
    return np.mean(by_direction, axis=0)


def _from_dense_matrices(image: Binned) -> np.ndarray:
    lattice, is_flat = image.lattice, len(image.levels) == 2
    all_counts = _cooccurrences(image.row_grid, image.rows, lattice.positions, lattice.steps, len(image.levels))
    counts = all_counts[all_counts.any(axis=(1, 2))]
    if not len(counts):
        return _without_pairs(len(all_counts), is_flat)
    by_direction, scaled, rarest = _by_direction(counts, image.levels[1:])
    found = by_direction.sum(axis=0) / len(counts)
    if is_flat:
        found[MCC] = 1
        return found
    if by_direction[:, IMC2].min() < LEAST_IMC2:
        found[IMC2] = glcm_rounding.imc2(all_counts, image.levels[1:])
    # MCC is the root of the second eigenvalue of a matrix that is similar to the square of `scaled`.
    second = np.sort(np.abs(np.linalg.eigvalsh(scaled)))[:, -2]
    if second.min() < LEAST_MCC:
        found[MCC] = glcm_rounding.mcc_of_independent_levels(all_counts, image.levels[1:])
    else:
        found[MCC] = glcm_rounding.mcc_of_rare_levels(counts) if rarest < LEAST_SHARE else second.sum() / len(second)
    return found


def _without_pairs(directions: int, is_flat: bool) -> np.ndarray:
    """No two voxels are neighbours, so nothing is defined. PyRadiomics still gives one number in a flat region."""
    found = np.full(MCC + 1, np.nan)
    if is_flat:
        found[MCC if directions > 1 else INVERSE_VARIANCE] = directions > 1
    return found


@compiled("(uint16[::1], uint16[::1], uint32[::1], int64[::1], int64)")
def _cooccurrences(
    grid: np.ndarray, rows: np.ndarray, positions: np.ndarray, steps: np.ndarray, size: int
) -> np.ndarray:
    """(direction, level, level), symmetric, and without the row for the outside."""
    counts = np.zeros((len(steps), size - 1, size - 1), np.uint32)
    for direction in range(len(steps)):
        ahead, pairs = grid[steps[direction] :], np.zeros((size, size), np.uint32)
        for voxel in range(len(positions)):
            pairs[rows[voxel], ahead[positions[voxel]]] += 1
        for i in range(1, size):
            for j in range(1, size):
                counts[direction, i - 1, j - 1] = pairs[i, j] + pairs[j, i]
    return counts


@compiled("(float64[::1],)")
def _entropy(probabilities: np.ndarray) -> float:
    entropy = 0.0
    for p in probabilities:
        if p:
            entropy -= p * math.log2(p)
    return entropy


@compiled("(float64[::1], int64)")
def _of_differences(probabilities: np.ndarray, highest: int) -> tuple[float, ...]:
    """From DifferenceAverage to InverseVariance."""
    mean = variance = contrast = inverse = inverse_n = moment = moment_n = inverse_variance = 0.0
    for k in range(len(probabilities)):
        mean += k * probabilities[k]
    for k in range(len(probabilities)):
        p = probabilities[k]
        if p:
            variance += p * (k - mean) ** 2
            contrast += p * k**2
            inverse += p / (1 + k)
            inverse_n += p / (1 + k / highest)
            moment += p / (1 + k**2)
            moment_n += p / (1 + (k / highest) ** 2)
            inverse_variance += p / k**2 if k else 0.0
    return mean, variance, _entropy(probabilities), contrast, inverse, inverse_n, moment, moment_n, inverse_variance


@compiled("(float64[::1], float64)")
def _of_sums(probabilities: np.ndarray, mean: float) -> tuple[float, ...]:
    """From SumAverage to ClusterProminence."""
    tendency = shade = prominence = 0.0
    for k in range(len(probabilities)):
        tendency += probabilities[k] * (k - mean) ** 2
        shade += probabilities[k] * (k - mean) ** 3
        prominence += probabilities[k] * (k - mean) ** 4
    return mean, _entropy(probabilities), tendency, shade, prominence


@compiled("(int64[:, ::1], int64[::1])")
def _of_cells(cells: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """From the row, column and count of each filled cell in the lower half of one direction's matrix.

    It gives the features without MCC; each cell's p(i, j) / √(p(i) p(j)); and the smallest p(i) above zero.
    """
    size = len(levels)
    highest = levels[-1]
    marginal = np.zeros(size)
    total = 0.0
    for cell in range(len(cells)):
        i, j, pairs = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        marginal[i] += pairs
        total += pairs
        if i != j:
            marginal[j] += pairs
            total += pairs
    mean = variance = 0.0
    rarest = 1.0
    for i in range(size):
        marginal[i] /= total
        mean += marginal[i] * levels[i]
        rarest = min(rarest, marginal[i]) if marginal[i] else rarest
    for i in range(size):
        variance += marginal[i] * (levels[i] - mean) ** 2

    sums = np.zeros(2 * highest + 1)
    differences = np.zeros(highest)
    scaled = np.zeros(len(cells))
    largest = covariance = energy = entropy = autocorrelation = epsilons_share = 0.0
    for cell in range(len(cells)):
        i, j, pairs = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        p = pairs / total
        independent = marginal[i] * marginal[j]
        both = p if i == j else 2 * p  # with the cell across the diagonal
        largest = max(largest, p)
        energy += both * p
        entropy -= both * math.log2(p)
        autocorrelation += both * levels[i] * levels[j]
        covariance += both * (levels[i] - mean) * (levels[j] - mean)
        sums[levels[i] + levels[j]] += both
        differences[levels[i] - levels[j]] += both
        scaled[cell] = p / math.sqrt(independent + EPSILON)
        epsilons_share += both * EPSILON / (independent + EPSILON / 2)  # ln(1 + ε/x), for a small ε

    marginal_entropy = _entropy(marginal)
    information = max(2 * marginal_entropy - entropy, 0.0)
    imc1 = (epsilons_share / math.log(2) - information) / marginal_entropy if marginal_entropy else 0.0
    imc2 = math.sqrt(-math.expm1(-2 * information))
    correlation = covariance / variance if variance else 1.0
    joint = (largest, mean, variance, energy, entropy, autocorrelation, correlation)
    values = joint + _of_differences(differences, highest) + _of_sums(sums, 2 * mean) + (imc1, imc2)
    found = np.zeros(MCC + 1)
    for index in range(MCC):
        found[index] = values[index]
    return found, scaled, rarest


@compiled("(uint32[:, :, ::1], int64[::1])")
def _by_direction(counts: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The answers of `_of_cells` for dense matrices."""
    size = len(levels)
    found = np.zeros((len(counts), MCC + 1))
    scaled = np.zeros(counts.shape)
    rarest = 1.0
    cells = np.empty((size * (size + 1) // 2, 3), np.int64)
    for direction in range(len(counts)):
        filled = 0
        for i in range(size):
            for j in range(i + 1):
                pairs = counts[direction, i, j]
                cells[filled, 0], cells[filled, 1], cells[filled, 2] = i, j, pairs
                filled += pairs > 0
        values, scaled_cells, least_share = _of_cells(cells[:filled], levels)
        rarest = min(rarest, least_share)
        for index in range(MCC):
            found[direction, index] = values[index]
        for cell in range(filled):
            scaled[direction, cells[cell, 0], cells[cell, 1]] = scaled_cells[cell]
    return found, scaled, rarest
