"""Whether a CT's values can be Hounsfield units. A crop may show only liver or only lung, so air need not be there."""

from collections.abc import Mapping
from typing import Any

import numpy as np

BELOW_AIR_HU, HIGHEST_LUNG_HU = -1500, -700
LOWEST_TISSUE_HU = -200  # below fat
HIGHEST_TISSUE_HU = 400  # above the liver and its vessels in any phase
# With an offset of about 1000, soft tissue is a peak in the second band. Bone only thins out from one to the other.
THIN_BONE_HU, DENSE_BONE_HU = (450, 750), (900, 1200)
MIN_VALUES_TO_SHOW_A_PILE = 30
MIN_RANGE_HU = 20  # Noise alone spreads further.


def hounsfield_problem(values: Mapping[str, Any]) -> str | None:
    """From `intensities.summarise`: why the values are not Hounsfield units. None if they may well be."""
    low, high, percentiles = values["lowest"], values["highest"], np.array(values["percentiles"])
    span = f"its values run from {low:.4g} to {high:.5g}"
    if high - low < MIN_RANGE_HU or (percentiles[1] > -60 and percentiles[99] < 15):
        return f"{span}, as after scaling or a z-score"
    if _is_windowed(values):
        return f"{span}, as after saving through a window"
    if percentiles[50] > HIGHEST_TISSUE_HU or _has_tissue_at_1000(percentiles):
        return f"{span} and soft tissue is far above 0, as when an offset such as 1024 was added"
    if _has_tissue_at_minus_1000(low, high, percentiles):
        return f"{span} and soft tissue is far below 0, as when an offset such as 1024 was subtracted twice"
    if percentiles[10] < -4000:
        return f"{span}, far below the -1000 of air"
    return None


def _is_windowed(values: Mapping[str, Any]) -> bool:
    """Everything darker or brighter than a window piles up at its ends."""
    low, high = values["lowest"], values["highest"]
    is_cut_below, is_cut_above = values["pile_at_lowest"] > 0.01, values["pile_at_highest"] > 0.001
    if values["is_unsigned_byte"] or (low >= 0 and high == 255 and (low == 0 or is_cut_above)):
        return True
    if values["different"] < MIN_VALUES_TO_SHOW_A_PILE or not is_cut_below:
        return False
    is_rescaled = low == 0 and (high <= 255 or values["percentiles"][50] > 200)
    return bool(is_rescaled or (is_cut_above and low > -500 and high < 500))


def _has_tissue_at_1000(percentiles: np.ndarray) -> bool:
    if percentiles[1] < LOWEST_TISSUE_HU:
        return False
    # Lung and air lie between 0 and 300 after such an offset, and nothing lies below. Real tissue around bone has fat.
    is_lung = percentiles[0] > -50 and percentiles[50] > 100 and percentiles[99] > 700
    dense = _percent_within(percentiles, DENSE_BONE_HU)
    return bool(is_lung or (dense >= 3 and dense > _percent_within(percentiles, THIN_BONE_HU)))


def _has_tissue_at_minus_1000(low: float, high: float, percentiles: np.ndarray) -> bool:
    """A crop around a ground-glass nodule has no soft tissue either, but nothing in it is darker than air."""
    has_tissue = _percent_within(percentiles, (LOWEST_TISSUE_HU, HIGHEST_TISSUE_HU)) > 2
    is_below_air = percentiles[1] < BELOW_AIR_HU or (low < BELOW_AIR_HU and high < -400)
    return high < HIGHEST_LUNG_HU or bool(is_below_air and not has_tissue)


def _percent_within(percentiles: np.ndarray, band: tuple[float, float]) -> int:
    return int(np.count_nonzero((percentiles >= band[0]) & (percentiles <= band[1])))
