"""The sixteen formulas that the classes `glrlm`, `glszm` and `gldm` share.

Each class has a matrix that counts *groups* of voxels by their grey level and their *size*: runs by their length,
zones by their number of voxels, and single voxels by their dependence.
"""

import math
from typing import NamedTuple

import numpy as np

from harness.imaging.radiomics_engine.compiled import compiled


class _SizeMatrixFeatures(NamedTuple):
    """The features in the order of `names.FEATURES`. "Small" and "large" are sizes; "low" and "high" are levels."""

    small_emphasis: float
    large_emphasis: float
    low_emphasis: float
    high_emphasis: float
    small_low_emphasis: float
    small_high_emphasis: float
    large_low_emphasis: float
    large_high_emphasis: float
    level_non_uniformity: float
    level_non_uniformity_normalized: float
    size_non_uniformity: float
    size_non_uniformity_normalized: float
    percentage: float
    level_variance: float
    size_variance: float
    entropy: float


_FEATURE_COUNT = len(_SizeMatrixFeatures._fields)


class _MarginalStatistics(NamedTuple):
    """Describes how the groups are spread over the levels alone, or over the sizes alone."""

    mean_inverse_square: float
    mean_square: float
    sum_of_squared_shares: float
    variance: float


@compiled("(float64[::1], int64[::1], float64)")
def _marginal_statistics(counts: np.ndarray, values: np.ndarray, group_count: float) -> _MarginalStatistics:
    """`counts` has the number of groups with each of the `values`, which are either levels or sizes."""
    mean_inverse_square = mean_square = sum_of_squared_shares = mean = variance = 0.0
    for index in range(len(values)):
        share = counts[index] / group_count
        if share:
            mean_inverse_square += share / float(values[index]) ** 2
            mean_square += share * float(values[index]) ** 2
            sum_of_squared_shares += share**2
            mean += share * values[index]
    for index in range(len(values)):
        variance += counts[index] / group_count * (values[index] - mean) ** 2
    return _MarginalStatistics(mean_inverse_square, mean_square, sum_of_squared_shares, variance)


@compiled("(int64[:, ::1], int64[::1], int64[::1], int64)")
def _features_of_matrix(
    matrix: np.ndarray, levels: np.ndarray, sizes: np.ndarray, voxel_count: int
) -> _SizeMatrixFeatures:
    groups_by_level = np.zeros(len(levels))
    groups_by_size = np.zeros(len(sizes))
    group_count = small_low = small_high = large_low = large_high = entropy_sum = 0.0
    for row in range(len(levels)):
        for column in range(len(sizes)):
            count = matrix[row, column]
            if count:
                level_squared = float(levels[row]) ** 2
                size_squared = float(sizes[column]) ** 2
                group_count += count
                groups_by_level[row] += count
                groups_by_size[column] += count
                small_low += count / (size_squared * level_squared)
                small_high += count * level_squared / size_squared
                large_low += count * size_squared / level_squared
                large_high += count * size_squared * level_squared
                entropy_sum += count * math.log2(count)

    of_levels = _marginal_statistics(groups_by_level, levels, group_count)
    of_sizes = _marginal_statistics(groups_by_size, sizes, group_count)
    return _SizeMatrixFeatures(
        small_emphasis=of_sizes.mean_inverse_square,
        large_emphasis=of_sizes.mean_square,
        low_emphasis=of_levels.mean_inverse_square,
        high_emphasis=of_levels.mean_square,
        small_low_emphasis=small_low / group_count,
        small_high_emphasis=small_high / group_count,
        large_low_emphasis=large_low / group_count,
        large_high_emphasis=large_high / group_count,
        level_non_uniformity=of_levels.sum_of_squared_shares * group_count,
        level_non_uniformity_normalized=of_levels.sum_of_squared_shares,
        size_non_uniformity=of_sizes.sum_of_squared_shares * group_count,
        size_non_uniformity_normalized=of_sizes.sum_of_squared_shares,
        percentage=group_count / voxel_count,
        level_variance=of_levels.variance,
        size_variance=of_sizes.variance,
        entropy=max(math.log2(group_count) - entropy_sum / group_count, 0.0),
    )


@compiled("(int64[:, :, ::1], int64[::1], int64[::1], int64)")
def features(matrices: np.ndarray, levels: np.ndarray, sizes: np.ndarray, voxel_count: int) -> np.ndarray:
    """Gives the features in the order of `names.FEATURES`, averaged over the directions.

    `matrices` counts the groups by (direction, row, column). `levels` has each row's grey level, and `sizes` each
    column's size.
    """
    means = np.zeros(_FEATURE_COUNT)
    for direction in range(len(matrices)):
        direction_features = _features_of_matrix(matrices[direction], levels, sizes, voxel_count)
        for index in range(_FEATURE_COUNT):
            means[index] += direction_features[index]
    for index in range(_FEATURE_COUNT):
        means[index] /= len(matrices)
    return means
