"""Checks whether a CT's values can be Hounsfield units.

A cropped image may show only liver or only lung, so the checks do not expect it to contain air.

In this module, `percentiles[50]` is the median: the array has all 101 percentiles of the image's values.
"""

from typing import NamedTuple

import numpy as np


class _Band(NamedTuple):
    """A range of Hounsfield units, with both of its ends."""

    low: float
    high: float


SOFT_TISSUE = _Band(-200, 400)
"""The range from below fat to above the liver and its vessels, in any contrast phase."""
FAR_BELOW_AIR_HU = -4000
"""An image is refused if a tenth of its values lie below this."""

MAX_SAMPLES = 200_000
"""A larger image is thinned to about this many voxels."""
MIN_SHARE_OF_PADDING = 0.02
"""If at least this share of the voxels has the lowest value, that value is taken for padding."""

# Signs of scaling or a z-score.
MIN_RANGE_HU = 20
"""Even in uniform tissue, noise spreads the values over a wider range than this."""
SCALED_VALUES = _Band(-60, 15)
"""If nearly all values lie within this band, they were scaled."""

# Signs of a window.
BYTE_MAX = 255
# Values count as cut off by a window only if more than this share of the voxels has the lowest (or highest) one.
MIN_SHARE_AT_LOWEST = 0.01
MIN_SHARE_AT_HIGHEST = 0.001
PILE_FACTOR = 3
"""Voxels pile up at a value that is over this many times as frequent as the two values next to it."""
MIN_VALUES_TO_SHOW_A_PILE = 30
"""In an image with fewer different values than this, a pile is not taken as a sign of a window."""
WIDEST_WINDOW = _Band(-500, 500)
"""An image that is cut off at both ends counts as windowed if both ends lie within this band."""
RESCALED_MEDIAN = 200
"""An image that is cut off at 0 and has a median above this was rescaled after its window."""

# Signs of an offset of about +1000.
THIN_BONE = _Band(450, 750)
DENSE_BONE = _Band(900, 1200)
"""The offset moves soft tissue into this band, as a peak. Real bone has fewer voxels here than in `THIN_BONE`."""
MIN_PERCENT_IN_PEAK = 3
# A crop of lung with that offset has its lowest value, and its median, above these.
OFFSET_LUNG_LOWEST_HU = -50
OFFSET_LUNG_MEDIAN_HU = 100

# Signs of an offset of about -1000.
BELOW_AIR_HU = -1500
HIGHEST_LUNG_HU = -700
"""Even a crop of lung alone has some value above this."""
HIGHEST_OFFSET_TISSUE_HU = -400
"""After an offset of -1000, soft tissue stays below this."""
MAX_PERCENT_WITHOUT_TISSUE = 2
"""An image has no soft tissue if at most this percentage of its values lies in `SOFT_TISSUE`."""


def hounsfield_problem(voxels: np.ndarray, missing: np.ndarray | None = None) -> str | None:
    """Says why the values are not Hounsfield units, or None if they may well be. `missing` marks voxels to ignore."""
    sample = _sample(voxels, missing)
    # The extremes come from all voxels. If some are missing, they come from the sample, which leaves those out.
    valid_voxels = voxels if missing is None else sample
    lowest = valid_voxels.min()
    percentiles = np.percentile(_without_padding(sample, lowest).astype(float), range(101))
    extremes = _Band(float(lowest), float(valid_voxels.max()))

    range_text = f"its values run from {extremes.low:.4g} to {extremes.high:.5g}"
    if _is_scaled(extremes, percentiles):
        return f"{range_text}, as after scaling or a z-score"
    if voxels.dtype == np.uint8 or _is_windowed(sample, extremes, median=percentiles[50]):
        return f"{range_text}, as after saving through a window"
    if _has_tissue_at_1000(percentiles):
        return f"{range_text} and soft tissue is far above 0, as when an offset such as 1024 was added"
    if _has_tissue_at_minus_1000(extremes, percentiles):
        return f"{range_text} and soft tissue is far below 0, as when an offset such as 1024 was subtracted twice"
    if percentiles[10] < FAR_BELOW_AIR_HU:
        return f"{range_text}, far below the -1000 of air"
    return None


def shows_air(voxels: np.ndarray, missing: np.ndarray | None = None) -> bool:
    """Whether a part of a CT is darker than fat, as air and lung are. After an offset such as 1024, nothing is."""
    sample = _sample(voxels, missing)
    measured = _without_padding(sample, sample.min())
    return bool(np.percentile(measured.astype(float), 1) < SOFT_TISSUE.low)


def _sample(voxels: np.ndarray, missing: np.ndarray | None) -> np.ndarray:
    """Evenly spaced voxels of the image. Missing ones are left out, unless that would leave none."""
    step = voxels.size // MAX_SAMPLES
    if step % 2 == 0:
        step += 1  # An even step would skip every second column of an image of even width.
    sample = voxels.ravel()[::step]
    if missing is None:
        return sample
    is_present = missing.ravel()[::step] == 0
    return sample[is_present] if is_present.any() else sample


def _without_padding(sample: np.ndarray, lowest: float) -> np.ndarray:
    """Leaves out a lowest value that fills part of the image, as around the field of view. It was not measured."""
    share_at_lowest = np.mean(sample == lowest)
    if MIN_SHARE_OF_PADDING <= share_at_lowest < 1:
        return sample[sample > lowest]
    return sample


def _is_scaled(extremes: _Band, percentiles: np.ndarray) -> bool:
    """Whether the values lie too close together, or too close to 0, for any CT."""
    if extremes.high - extremes.low < MIN_RANGE_HU:
        return True
    return bool(percentiles[1] > SCALED_VALUES.low and percentiles[99] < SCALED_VALUES.high)


def _is_windowed(sample: np.ndarray, extremes: _Band, median: float) -> bool:
    """Whether the values were cut off by a window. All that is darker or brighter then piles up at its ends."""
    low, high = extremes
    _, counts = np.unique(sample, return_counts=True)
    is_cut_below = np.mean(sample == low) > MIN_SHARE_AT_LOWEST and _starts_with_a_pile(counts)
    is_cut_above = np.mean(sample == high) > MIN_SHARE_AT_HIGHEST and _starts_with_a_pile(counts[::-1])

    ends_like_a_byte = low >= 0 and high == BYTE_MAX
    if ends_like_a_byte and (low == 0 or is_cut_above):
        return True
    if counts.size < MIN_VALUES_TO_SHOW_A_PILE or not is_cut_below:
        return False
    is_rescaled = low == 0 and (high <= BYTE_MAX or median > RESCALED_MEDIAN)
    fits_a_window = low > WIDEST_WINDOW.low and high < WIDEST_WINDOW.high
    return bool(is_rescaled or (is_cut_above and fits_a_window))


def _starts_with_a_pile(counts: np.ndarray) -> bool:
    """Whether the first of these counts is far higher than the next two."""
    return bool(counts[0] > PILE_FACTOR * counts[1:3].max(initial=0))


def _has_tissue_at_1000(percentiles: np.ndarray) -> bool:
    """Whether the values look as if about 1000 was added to them."""
    if percentiles[50] > SOFT_TISSUE.high:
        return True
    if percentiles[1] < SOFT_TISSUE.low:
        return False
    # Lung and air lie between 0 and 300 after such an offset, and nothing lies below. Real tissue around bone has fat.
    is_offset_lung = (
        percentiles[0] > OFFSET_LUNG_LOWEST_HU
        and percentiles[50] > OFFSET_LUNG_MEDIAN_HU
        and percentiles[99] > SOFT_TISSUE.high
    )
    percent_dense = _percent_within(percentiles, DENSE_BONE)
    has_peak = percent_dense >= MIN_PERCENT_IN_PEAK and percent_dense > _percent_within(percentiles, THIN_BONE)
    return bool(is_offset_lung or has_peak)


def _has_tissue_at_minus_1000(extremes: _Band, percentiles: np.ndarray) -> bool:
    """Whether the values look as if about 1000 was subtracted from them.

    A lack of soft tissue is not enough: a crop around a ground-glass nodule has none, but nothing darker than air.
    """
    if extremes.high < HIGHEST_LUNG_HU:
        return True
    has_tissue = _percent_within(percentiles, SOFT_TISSUE) > MAX_PERCENT_WITHOUT_TISSUE
    much_is_below_air = percentiles[1] < BELOW_AIR_HU
    both_extremes_are_low = extremes.low < BELOW_AIR_HU and extremes.high < HIGHEST_OFFSET_TISSUE_HU
    return bool((much_is_below_air or both_extremes_are_low) and not has_tissue)


def _percent_within(percentiles: np.ndarray, band: _Band) -> int:
    """About how many percent of the values lie in the band."""
    return int(np.count_nonzero((percentiles >= band.low) & (percentiles <= band.high)))
