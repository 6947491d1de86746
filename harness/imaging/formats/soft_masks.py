"""Recognises a soft mask: one with blurred edges, as interpolation or a network's probabilities leave them.

A soft mask's scale is the value of a voxel that is wholly inside, such as 1 or 255. In this module, `values` are a
mask's different values other than 0, in rising order. `top` is the highest of them, but at most the scale.
"""

import numpy as np

BYTE_MAX = 255
FEW_VALUES = 5
"""Up to this many values may each be the label of a structure."""
MAX_SAMPLES = 100_000
"""At most this many voxels are compared with their neighbours."""

# For guessing the scale.
LABELS_ARE_BELOW = 100
"""A mask whose few values are all whole numbers below this is an ordinary label map."""
MAX_SPLINE_OVERSHOOT = 0.7
"""At a corner of the mask, spline interpolation can go below 0 and above the scale by this share of the scale."""
MAX_OTHER_OVERSHOOT = 0.05
"""The overshoot that is allowed if the mask has no negative values, and so shows no sign of a spline."""
ROUND_NUMBER = 50
"""A highest value that is a multiple of this, such as 200, is not taken to be on the scale of 255."""
MIN_VOXELS_AT_THE_TOP = 8
"""If the scale is neither 1 nor 255, it is the highest value, but only if this many voxels have that value."""

# Levels, as shares of the scale or of the highest value.
BACKGROUND_LEVEL = 0.03
"""A voxel below this is background."""
NOISE_MARGIN = 0.1
"""A value this close to 0 or to `top` may be noise, and is left out of the search for a plateau."""
EDGE_MARGIN = 0.25
"""A voxel whose value lies further than this from both 0 and `top` is in the middle of an edge."""
FULL_LEVEL = 0.9
"""A voxel above this is wholly inside."""

MIN_SHARE_OF_BACKGROUND = 0.2
"""With less background than this, the voxels are no soft mask."""

# Shares of the voxels that have a middle value.
MAX_SHARE_FLAT = 0.02
"""If more than this share equal all their six neighbours, the mask has a plateau."""
MAX_SHARE_PEAKS_AND_DIPS = 0.5
"""With more peaks and dips than this, the values are noise. In noise, two of three voxels are one along any axis."""
MIN_SHARE_SLOPING = 0.5
"""If more than this share lie on a slope along some axis, the edges are blurred."""


def soft_mask_scale(voxels: np.ndarray, values: np.ndarray) -> float | None:
    """The value of a voxel that is wholly inside, or None if these voxels are not a soft mask."""
    scale = _guess_scale(voxels, values)
    if scale is None or values[0] < -MAX_SPLINE_OVERSHOOT * scale:
        return None
    if np.mean(voxels < BACKGROUND_LEVEL * scale) < MIN_SHARE_OF_BACKGROUND:
        return None

    top = min(scale, float(values[-1]))
    # Among many values, those near the ends of the scale are noise. Among few, each may be a structure.
    margin = NOISE_MARGIN if values.size > FEW_VALUES else 0.0
    if _has_a_plateau(voxels, top, margin) or not _has_blurred_edges(voxels, top):
        return None
    return scale


def _guess_scale(voxels: np.ndarray, values: np.ndarray) -> float | None:
    """The scale that a soft mask with these values would have. None for the values of ordinary labels."""
    if values.size <= 1 or values[-1] <= 0:
        return None
    lowest = values[0]
    highest = float(values[-1])
    if values.size <= FEW_VALUES and highest < LABELS_ARE_BELOW and (values == np.rint(values)).all():
        return None

    overshoot = MAX_SPLINE_OVERSHOOT if lowest < 0 else MAX_OTHER_OVERSHOOT
    if highest <= 1 + overshoot:
        return 1.0
    # On the scale of 255, a small blurred lesion may have no voxel that reaches 255.
    if BYTE_MAX / 2 < highest <= BYTE_MAX * (1 + overshoot) and highest % ROUND_NUMBER != 0:
        return float(BYTE_MAX)
    if lowest > 0 and np.count_nonzero(voxels == values[-1]) >= MIN_VOXELS_AT_THE_TOP:
        return highest
    return None


def _has_a_plateau(voxels: np.ndarray, top: float, margin: float) -> bool:
    """Whether there is a flat region between 0 and `top`. An edge is a slope, but another structure's label is flat."""
    signs = _compare_with_neighbours(voxels, top, margin)
    if not signs.size:
        return False
    is_flat = ~signs.any(axis=(0, 1))
    return bool(is_flat.mean() > MAX_SHARE_FLAT)


def _has_blurred_edges(voxels: np.ndarray, top: float) -> bool:
    """Whether the values between 0 and `top` come from a blur, and not from noise or a thin label."""
    # Equal signs on both sides of a voxel make it a peak or a dip. Opposite signs put it on a slope.
    before, after = _compare_with_neighbours(voxels, top, EDGE_MARGIN)
    if before.size:
        is_peak_or_dip = before * after > 0
        if is_peak_or_dip.mean() > MAX_SHARE_PEAKS_AND_DIPS:
            return False
        slopes_along_some_axis = (before * after < 0).any(axis=0)
        if slopes_along_some_axis.mean() > MIN_SHARE_SLOPING:
            return True
    return not _has_sharp_edges(voxels, top)


def _has_sharp_edges(voxels: np.ndarray, top: float) -> bool:
    """Whether, along every axis, some full voxel lies next to a voxel of 0.

    After interpolation along one axis, that is no longer so along this axis.
    """
    is_full = voxels > FULL_LEVEL * top
    is_empty = voxels == 0
    return all(_are_adjacent(is_full, is_empty, axis) for axis in range(voxels.ndim))


def _are_adjacent(first: np.ndarray, second: np.ndarray, axis: int) -> bool:
    """Whether a true voxel of the first array lies next to a true voxel of the second, along this axis."""
    first = np.moveaxis(first, axis, 0)
    second = np.moveaxis(second, axis, 0)
    return bool((first[1:] & second[:-1]).any() or (first[:-1] & second[1:]).any())


def _compare_with_neighbours(voxels: np.ndarray, top: float, margin: float) -> np.ndarray:
    """Compares voxels of a middle value with their six neighbours.

    The voxels are a sample of those that lie further than `margin`, a share of `top`, from both 0 and `top`. The
    result is indexed [side, axis, voxel]: 1 where the neighbour is higher, -1 where it is lower, and 0 where it is the
    same to a thousandth of `top`.
    """
    flat_indices = np.flatnonzero((voxels > margin * top) & (voxels < (1 - margin) * top))
    sampling_step = flat_indices.size // MAX_SAMPLES + 1
    indices = np.array(np.unravel_index(flat_indices[::sampling_step], voxels.shape))
    neighbours = np.array([_neighbours_on_side(voxels, indices, side) for side in (-1, 1)])
    differences = neighbours - voxels[tuple(indices)].astype(float)
    return np.sign(differences) * (np.abs(differences) > top / 1000)


def _neighbours_on_side(voxels: np.ndarray, indices: np.ndarray, side: int) -> list[np.ndarray]:
    """For each axis, the values one step before (`side` -1) or after (1) these voxels. At the border, their own."""
    neighbours = []
    for axis, length in enumerate(voxels.shape):
        shifted = indices.copy()
        shifted[axis] = np.clip(indices[axis] + side, 0, length - 1)
        neighbours.append(voxels[tuple(shifted)])
    return neighbours
