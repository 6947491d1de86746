"""First-order features: statistics of a region's values, and of the histogram of their grey levels."""

import math
from typing import NamedTuple

import numpy as np

from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.compiled import compiled

_HALFWAY = 0.5


class FirstOrderFeatures(NamedTuple):
    """The features in the order of `names.FEATURES`."""

    minimum: float
    percentile_10: float
    median: float
    percentile_90: float
    maximum: float
    interquartile_range: float
    range: float
    mean: float
    mean_absolute_deviation: float
    robust_mean_absolute_deviation: float
    variance: float
    standard_deviation: float
    skewness: float
    kurtosis: float
    energy: float
    total_energy: float
    root_mean_squared: float
    entropy: float
    uniformity: float


def features(region: BinnedRegion, voxel_volume: float) -> FirstOrderFeatures:
    """Computes all first-order features of the region. `voxel_volume` is needed only for the total energy."""
    # This is NumPy's sum, as in PyRadiomics: in a flat image, the mean's last bit decides the skewness.
    mean = region.values.sum() / len(region.values)
    sorted_values = region.sorted_values.astype(np.float64, copy=False)
    return _features(sorted_values, mean, region.histogram, region.settings.voxelArrayShift, voxel_volume)


@compiled("(float64[::1], float64)")
def _quantile(sorted_values: np.ndarray, share: float) -> float:
    """Interpolates between the two values around the quantile. As NumPy does, it starts from the nearer one."""
    last_index = len(sorted_values) - 1
    rank = last_index * share
    below = sorted_values[int(rank)]
    above = sorted_values[min(int(rank) + 1, last_index)]
    fraction = rank - int(rank)
    if fraction < _HALFWAY:
        return below + (above - below) * fraction
    return above - (above - below) * (1 - fraction)


@compiled("(float64[::1], float64, int64[::1], float64, float64)")
def _features(
    sorted_values: np.ndarray, mean: float, histogram: np.ndarray, energy_shift: float, voxel_volume: float
) -> FirstOrderFeatures:
    """`histogram` counts the voxels of each grey level. Its first number is for the outside, and is skipped."""
    voxel_count = len(sorted_values)
    percentile_10 = _quantile(sorted_values, 0.1)
    percentile_90 = _quantile(sorted_values, 0.9)

    energy = deviation_sum = square_sum = cube_sum = fourth_power_sum = 0.0
    # The "robust" values are those from the 10th to the 90th percentile.
    robust_sum = robust_count = robust_deviation_sum = 0.0
    for value in sorted_values:
        deviation = value - mean
        energy += (value + energy_shift) ** 2
        deviation_sum += abs(deviation)
        square_sum += deviation**2
        cube_sum += deviation**3
        fourth_power_sum += deviation**4
        if percentile_10 <= value <= percentile_90:
            robust_sum += value
            robust_count += 1
    robust_mean = robust_sum / robust_count
    for value in sorted_values:
        if percentile_10 <= value <= percentile_90:
            robust_deviation_sum += abs(value - robust_mean)

    entropy = uniformity = 0.0
    for voxels_of_level in histogram[1:]:
        share = voxels_of_level / voxel_count
        entropy -= share * math.log2(share)
        uniformity += share**2

    variance = square_sum / voxel_count
    skewness = cube_sum / voxel_count / variance**1.5 if variance else 0.0
    kurtosis = fourth_power_sum / voxel_count / variance**2 if variance else 0.0
    return FirstOrderFeatures(
        minimum=sorted_values[0],
        percentile_10=percentile_10,
        median=_quantile(sorted_values, 0.5),
        percentile_90=percentile_90,
        maximum=sorted_values[-1],
        interquartile_range=_quantile(sorted_values, 0.75) - _quantile(sorted_values, 0.25),
        range=sorted_values[-1] - sorted_values[0],
        mean=mean,
        mean_absolute_deviation=deviation_sum / voxel_count,
        robust_mean_absolute_deviation=robust_deviation_sum / robust_count,
        variance=variance,
        standard_deviation=math.sqrt(variance),
        skewness=skewness,
        kurtosis=kurtosis,
        energy=energy,
        total_energy=energy * voxel_volume,
        root_mean_squared=math.sqrt(energy / voxel_count),
        entropy=entropy,
        uniformity=uniformity,
    )
