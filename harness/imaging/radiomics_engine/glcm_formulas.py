"""The formulas of the co-occurrence matrix's features, except for MCC (Haralick et al. 1973).

A matrix is symmetric, and has a row and a column for each of the grey `levels` that occur. In the formulas, `i` and
`j` are a row and a column. p(i, j) is their cell's share of all pairs, and the marginal p(i) is a whole row's share.
"""

import math
from typing import NamedTuple

import numpy as np

from harness.imaging.radiomics_engine.compiled import compiled

EPSILON = 2.0**-52
"""PyRadiomics adds this to products of two probabilities. That changes a feature if a large lesion has rare levels."""


class GlcmFeatures(NamedTuple):
    """The features of one direction, in the order of `names.FEATURES`."""

    maximum_probability: float
    joint_average: float
    sum_squares: float
    joint_energy: float
    joint_entropy: float
    autocorrelation: float
    correlation: float
    difference_average: float
    difference_variance: float
    difference_entropy: float
    contrast: float
    id: float
    """Inverse difference."""
    idn: float
    """Inverse difference, normalised."""
    idm: float
    """Inverse difference moment."""
    idmn: float
    """Inverse difference moment, normalised."""
    inverse_variance: float
    sum_average: float
    sum_entropy: float
    cluster_tendency: float
    cluster_shade: float
    cluster_prominence: float
    imc1: float
    """The first informational measure of correlation."""
    imc2: float
    mcc: float
    """The maximal correlation coefficient. It needs eigenvalues, so this module leaves it at 0."""


FEATURE_COUNT = len(GlcmFeatures._fields)


class GlcmDirectionResult(NamedTuple):
    """The features of one direction, and what is needed to find its MCC."""

    features: GlcmFeatures
    normalised_cells: np.ndarray
    """Each cell's p(i, j) / √(p(i) p(j))."""
    rarest_share: float
    """The smallest p(i) above zero."""


class DenseGlcmResult(NamedTuple):
    """The features of all directions, and what is needed to find their MCC."""

    features_by_direction: np.ndarray
    normalised_matrices: np.ndarray
    """For each direction, the lower half of the matrix of p(i, j) / √(p(i) p(j))."""
    rarest_share: float
    """The smallest p(i) above zero in any direction."""


class _LevelDifferenceStatistics(NamedTuple):
    """Describes the absolute difference between the two levels of a pair."""

    mean: float
    variance: float
    contrast: float
    id: float
    idn: float
    idm: float
    idmn: float
    inverse_variance: float


class _CentralMoments(NamedTuple):
    """The moments of a distribution about its mean."""

    second: float
    third: float
    fourth: float


@compiled("(float64[::1],)")
def _entropy(probabilities: np.ndarray) -> float:
    entropy = 0.0
    for probability in probabilities:
        if probability:
            entropy -= probability * math.log2(probability)
    return entropy


@compiled("(float64[::1], int64)")
def _difference_statistics(probabilities: np.ndarray, highest_level: int) -> _LevelDifferenceStatistics:
    """`probabilities[k]` is the share of the pairs whose levels differ by `k`."""
    mean = 0.0
    for k in range(len(probabilities)):
        mean += k * probabilities[k]

    variance = contrast = inverse_difference = idn = idm = idmn = inverse_variance = 0.0
    for k in range(len(probabilities)):
        probability = probabilities[k]
        if probability:
            variance += probability * (k - mean) ** 2
            contrast += probability * k**2
            inverse_difference += probability / (1 + k)
            idn += probability / (1 + k / highest_level)
            idm += probability / (1 + k**2)
            idmn += probability / (1 + (k / highest_level) ** 2)
            if k:
                inverse_variance += probability / k**2
    return _LevelDifferenceStatistics(mean, variance, contrast, inverse_difference, idn, idm, idmn, inverse_variance)


@compiled("(float64[::1], float64)")
def _central_moments(probabilities: np.ndarray, mean: float) -> _CentralMoments:
    """`probabilities[k]` is the probability of the value `k`."""
    second = third = fourth = 0.0
    for k in range(len(probabilities)):
        second += probabilities[k] * (k - mean) ** 2
        third += probabilities[k] * (k - mean) ** 3
        fourth += probabilities[k] * (k - mean) ** 4
    return _CentralMoments(second, third, fourth)


@compiled("(int64[::1], int64[::1], int64[::1], int64)")
def _marginal_and_total(
    rows: np.ndarray, columns: np.ndarray, counts: np.ndarray, level_count: int
) -> tuple[np.ndarray, float]:
    """Gives p(i) and the sum of the whole matrix, from the filled cells of its lower half."""
    marginal = np.zeros(level_count)
    total = 0.0
    for cell in range(len(counts)):
        marginal[rows[cell]] += counts[cell]
        total += counts[cell]
        if rows[cell] != columns[cell]:  # The cell across the diagonal has the same count.
            marginal[columns[cell]] += counts[cell]
            total += counts[cell]
    for i in range(level_count):
        marginal[i] /= total
    return marginal, total


@compiled("(int64[::1], int64[::1], int64[::1], int64[::1])")
def of_cells(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> GlcmDirectionResult:
    """Measures one direction, from the row, the column and the count of each filled cell in its matrix's lower half."""
    marginal, total = _marginal_and_total(rows, columns, counts, len(levels))
    mean = variance = 0.0
    rarest_share = 1.0
    for i in range(len(levels)):
        mean += marginal[i] * levels[i]
        if marginal[i]:
            rarest_share = min(rarest_share, marginal[i])
    for i in range(len(levels)):
        variance += marginal[i] * (levels[i] - mean) ** 2

    highest_level = levels[-1]
    p_of_sum = np.zeros(2 * highest_level + 1)
    p_of_difference = np.zeros(highest_level)
    normalised_cells = np.zeros(len(counts))
    maximum_probability = covariance = energy = entropy = autocorrelation = effect_of_epsilon = 0.0
    for cell in range(len(counts)):
        i = rows[cell]
        j = columns[cell]
        p = counts[cell] / total
        p_both_halves = p if i == j else 2 * p
        p_if_independent = marginal[i] * marginal[j]
        maximum_probability = max(maximum_probability, p)
        energy += p_both_halves * p
        entropy -= p_both_halves * math.log2(p)
        autocorrelation += p_both_halves * levels[i] * levels[j]
        covariance += p_both_halves * (levels[i] - mean) * (levels[j] - mean)
        p_of_sum[levels[i] + levels[j]] += p_both_halves
        p_of_difference[levels[i] - levels[j]] += p_both_halves
        normalised_cells[cell] = p / math.sqrt(p_if_independent + EPSILON)
        # PyRadiomics takes ln(x + ε) for ln(x). For a small ε, they differ by ε / (x + ε/2).
        effect_of_epsilon += p_both_halves * EPSILON / (p_if_independent + EPSILON / 2)

    marginal_entropy = _entropy(marginal)
    mutual_information = max(2 * marginal_entropy - entropy, 0.0)
    imc1 = (effect_of_epsilon / math.log(2) - mutual_information) / marginal_entropy if marginal_entropy else 0.0
    correlation = covariance / variance if variance else 1.0
    difference = _difference_statistics(p_of_difference, highest_level)
    sum_moments = _central_moments(p_of_sum, 2 * mean)
    features = GlcmFeatures(
        maximum_probability=maximum_probability,
        joint_average=mean,
        sum_squares=variance,
        joint_energy=energy,
        joint_entropy=entropy,
        autocorrelation=autocorrelation,
        correlation=correlation,
        difference_average=difference.mean,
        difference_variance=difference.variance,
        difference_entropy=_entropy(p_of_difference),
        contrast=difference.contrast,
        id=difference.id,
        idn=difference.idn,
        idm=difference.idm,
        idmn=difference.idmn,
        inverse_variance=difference.inverse_variance,
        sum_average=2 * mean,
        sum_entropy=_entropy(p_of_sum),
        cluster_tendency=sum_moments.second,
        cluster_shade=sum_moments.third,
        cluster_prominence=sum_moments.fourth,
        imc1=imc1,
        imc2=math.sqrt(-math.expm1(-2 * mutual_information)),
        mcc=0.0,
    )
    return GlcmDirectionResult(features, normalised_cells, rarest_share)


@compiled("(uint32[:, :, ::1], int64[::1])")
def of_dense_matrices(matrices: np.ndarray, levels: np.ndarray) -> DenseGlcmResult:
    """Measures each direction. `matrices` counts the pairs by (direction, row, column), and none of them is empty."""
    features_by_direction = np.zeros((len(matrices), FEATURE_COUNT))
    normalised_matrices = np.zeros(matrices.shape)
    rarest_share = 1.0

    cells_in_lower_half = len(levels) * (len(levels) + 1) // 2
    rows = np.empty(cells_in_lower_half, np.int64)
    columns = np.empty(cells_in_lower_half, np.int64)
    counts = np.empty(cells_in_lower_half, np.int64)
    for direction in range(len(matrices)):
        # List the filled cells. An empty one is overwritten by the next, which is faster than an `if`.
        filled = 0
        for i in range(len(levels)):
            for j in range(i + 1):
                count = matrices[direction, i, j]
                rows[filled] = i
                columns[filled] = j
                counts[filled] = count
                filled += count > 0

        result = of_cells(rows[:filled], columns[:filled], counts[:filled], levels)
        rarest_share = min(rarest_share, result.rarest_share)
        for index in range(FEATURE_COUNT):
            features_by_direction[direction, index] = result.features[index]
        for cell in range(filled):
            normalised_matrices[direction, rows[cell], columns[cell]] = result.normalised_cells[cell]
    return DenseGlcmResult(features_by_direction, normalised_matrices, rarest_share)
