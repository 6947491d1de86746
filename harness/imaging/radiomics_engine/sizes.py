"""The formulas that runs, zones and dependences share: each counts groups of voxels by grey level and size."""

import math

import numpy as np

from harness.imaging.radiomics_engine.compiled import compiled


@compiled("(float64[::1], int64[::1], float64)")
def _of_marginal(counts: np.ndarray, values: np.ndarray, total: float) -> tuple[float, float, float, float]:
    """The emphasis on low values and on high values, the sum of the squared shares, and the variance."""
    low = high = squares = mean = variance = 0.0
    for index in range(len(values)):
        share = counts[index] / total
        if share:
            low += share / float(values[index]) ** 2
            high += share * float(values[index]) ** 2
            squares += share**2
            mean += share * values[index]
    for index in range(len(values)):
        variance += counts[index] / total * (values[index] - mean) ** 2
    return low, high, squares, variance


@compiled("(int64[:, :, ::1], int64[::1], int64[::1], int64)")
def features(matrices: np.ndarray, levels: np.ndarray, sizes: np.ndarray, voxels: int) -> np.ndarray:
    """In the order of `names.FEATURES`, averaged over `matrices`, which is (direction, level, size)."""
    found = np.zeros(16)
    for matrix in matrices:
        by_level, by_size = np.zeros(len(levels)), np.zeros(len(sizes))
        groups = small_low = small_high = large_low = large_high = count_logs = 0.0
        for row in range(len(levels)):
            for column in range(len(sizes)):
                count = matrix[row, column]
                if count:
                    level_2, size_2 = float(levels[row]) ** 2, float(sizes[column]) ** 2
                    groups += count
                    by_level[row] += count
                    by_size[column] += count
                    small_low += count / (size_2 * level_2)
                    small_high += count * level_2 / size_2
                    large_low += count * size_2 / level_2
                    large_high += count * size_2 * level_2
                    count_logs += count * math.log2(count)
        low, high, level_squares, level_variance = _of_marginal(by_level, levels, groups)
        small, large, size_squares, size_variance = _of_marginal(by_size, sizes, groups)
        values = (
            small,
            large,
            low,
            high,
            small_low / groups,
            small_high / groups,
            large_low / groups,
            large_high / groups,
            level_squares * groups,
            level_squares,
            size_squares * groups,
            size_squares,
            groups / voxels,
            level_variance,
            size_variance,
            max(math.log2(groups) - count_logs / groups, 0.0),
        )
        for index in range(len(found)):
            found[index] += values[index]
    for index in range(len(found)):
        found[index] /= len(matrices)
    return found
