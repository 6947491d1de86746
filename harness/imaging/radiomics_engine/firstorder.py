"""Statistics of the values and of their histogram."""

import math

import numpy as np

from harness.imaging.radiomics_engine.binning import Binned
from harness.imaging.radiomics_engine.compiled import compiled


def features(image: Binned, voxel_volume: float) -> tuple[float, ...]:
    """In the order of `names.FEATURES`."""
    # NumPy's sum, as in PyRadiomics: in a flat image, the mean's last bit decides the skewness.
    mean = image.values.sum() / len(image.values)
    ascending = image.ascending.astype(np.float64, copy=False)
    return _features(ascending, mean, image.histogram, image.settings.voxelArrayShift, voxel_volume)


@compiled("(float64[::1], float64)")
def _quantile(ascending: np.ndarray, share: float) -> float:
    """Interpolated from the nearer value, as NumPy does."""
    rank = (len(ascending) - 1) * share
    below, beyond = ascending[int(rank)], rank - int(rank)
    above = ascending[min(int(rank) + 1, len(ascending) - 1)]
    return below + (above - below) * beyond if beyond < 0.5 else above - (above - below) * (1 - beyond)


@compiled("(float64[::1], float64, int64[::1], float64, float64)")
def _features(
    ascending: np.ndarray, mean: float, histogram: np.ndarray, shift: float, voxel_volume: float
) -> tuple[float, ...]:
    count, lowest, highest = len(ascending), ascending[0], ascending[-1]
    p10, p90 = _quantile(ascending, 0.1), _quantile(ascending, 0.9)
    energy = deviation = second = third = fourth = middle_sum = middle_count = middle_deviation = 0.0
    for value in ascending:
        centred = value - mean
        energy += (value + shift) ** 2
        deviation += abs(centred)
        second += centred**2
        third += centred**3
        fourth += centred**4
        if p10 <= value <= p90:
            middle_sum += value
            middle_count += 1
    middle_mean = middle_sum / middle_count
    for value in ascending:
        if p10 <= value <= p90:
            middle_deviation += abs(value - middle_mean)
    entropy = uniformity = 0.0
    for voxels in histogram[1:]:
        entropy -= voxels / count * math.log2(voxels / count)
        uniformity += (voxels / count) ** 2
    variance = second / count
    return (
        lowest,
        p10,
        _quantile(ascending, 0.5),
        p90,
        highest,
        _quantile(ascending, 0.75) - _quantile(ascending, 0.25),
        highest - lowest,
        mean,
        deviation / count,
        middle_deviation / middle_count,
        variance,
        math.sqrt(variance),
        third / count / variance**1.5 if variance else 0.0,
        fourth / count / variance**2 if variance else 0.0,
        energy,
        energy * voxel_volume,
        math.sqrt(energy / count),
        entropy,
        uniformity,
    )
