"""Whether a CT's values can be Hounsfield units. A crop may show only liver or only lung, so air need not be there."""

import numpy as np

BELOW_AIR_HU, HIGHEST_LUNG_HU = -1500, -700
LOWEST_TISSUE_HU = -200  # below fat
HIGHEST_TISSUE_HU = 400  # above the liver and its vessels in any phase
# With an offset of about 1000, soft tissue is a peak in the second band. Bone only thins out from one to the other.
THIN_BONE_HU, DENSE_BONE_HU = (450, 750), (900, 1200)
MIN_VALUES_TO_SHOW_A_PILE = 30
MIN_RANGE_HU = 20  # Noise alone spreads further.
MAX_SAMPLES = 200_000
MIN_SHARE_OF_A_FILLING = 0.02
PILE = 3


def hounsfield_problem(voxels: np.ndarray, missing: np.ndarray | None = None) -> str | None:
    """Why the values are not Hounsfield units, or None if they may well be. `missing` marks the voxels to ignore."""
    sample = _sample(voxels, missing)
    low, high = (voxels.min(), voxels.max()) if missing is None else (sample.min(), sample.max())
    percentiles = np.percentile(_without_filling(sample, low).astype(float), range(101))
    low, high = float(low), float(high)

    span = f"its values run from {low:.4g} to {high:.5g}"
    if high - low < MIN_RANGE_HU or (percentiles[1] > -60 and percentiles[99] < 15):
        return f"{span}, as after scaling or a z-score"
    if voxels.dtype == np.uint8 or _is_windowed(sample, low, high, percentiles[50]):
        return f"{span}, as after saving through a window"
    if percentiles[50] > HIGHEST_TISSUE_HU or _has_tissue_at_1000(percentiles):
        return f"{span} and soft tissue is far above 0, as when an offset such as 1024 was added"
    if _has_tissue_at_minus_1000(low, high, percentiles):
        return f"{span} and soft tissue is far below 0, as when an offset such as 1024 was subtracted twice"
    if percentiles[10] < -4000:
        return f"{span}, far below the -1000 of air"
    return None


def shows_air(voxels: np.ndarray, missing: np.ndarray | None = None) -> bool:
    """Whether a part of a CT is darker than fat, as air and lung are. After an offset such as 1024, nothing is."""
    sample = _sample(voxels, missing)
    return bool(np.percentile(_without_filling(sample, sample.min()).astype(float), 1) < LOWEST_TISSUE_HU)


def _sample(voxels: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    every = slice(None, None, voxels.size // MAX_SAMPLES | 1)  # An odd step meets every column of an even image.
    sample = voxels.ravel()[every]
    if missing is not None and not missing.ravel()[every].all():
        sample = sample[missing.ravel()[every] == 0]
    return sample


def _without_filling(sample: np.ndarray, lowest: float) -> np.ndarray:
    """A lowest value that fills part of the image, as around the field of view, was not measured."""
    return sample[sample > lowest] if MIN_SHARE_OF_A_FILLING <= np.mean(sample == lowest) < 1 else sample


def _is_windowed(sample: np.ndarray, low: float, high: float, median: float) -> bool:
    """Everything darker or brighter than a window piles up at its ends, far above the values next to them."""
    counts = np.unique(sample, return_counts=True)[1]
    is_cut_below = np.mean(sample == low) > 0.01 and counts[0] > PILE * counts[1:3].max(initial=0)
    is_cut_above = np.mean(sample == high) > 0.001 and counts[-1] > PILE * counts[-3:-1].max(initial=0)
    if low >= 0 and high == 255 and (low == 0 or is_cut_above):
        return True
    if counts.size < MIN_VALUES_TO_SHOW_A_PILE or not is_cut_below:
        return False
    is_rescaled = low == 0 and (high <= 255 or median > 200)
    return bool(is_rescaled or (is_cut_above and low > -500 and high < 500))


def _has_tissue_at_1000(percentiles: np.ndarray) -> bool:
    if percentiles[1] < LOWEST_TISSUE_HU:
        return False
    # Lung and air lie between 0 and 300 after such an offset, and nothing lies below. Real tissue around bone has fat.
    is_lung = percentiles[0] > -50 and percentiles[50] > 100 and percentiles[99] > HIGHEST_TISSUE_HU
    dense = _percent_within(percentiles, DENSE_BONE_HU)
    return bool(is_lung or (dense >= 3 and dense > _percent_within(percentiles, THIN_BONE_HU)))


def _has_tissue_at_minus_1000(low: float, high: float, percentiles: np.ndarray) -> bool:
    """A crop around a ground-glass nodule has no soft tissue either, but nothing in it is darker than air."""
    has_tissue = _percent_within(percentiles, (LOWEST_TISSUE_HU, HIGHEST_TISSUE_HU)) > 2
    is_below_air = percentiles[1] < BELOW_AIR_HU or (low < BELOW_AIR_HU and high < -400)
    return high < HIGHEST_LUNG_HU or bool(is_below_air and not has_tissue)


def _percent_within(percentiles: np.ndarray, band: tuple[float, float]) -> int:
    return int(np.count_nonzero((percentiles >= band[0]) & (percentiles <= band[1])))
