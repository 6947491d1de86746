"""Recognises a mask with blurred edges, as interpolation or a network's probabilities leave them."""

import numpy as np

MAX_OVERSHOOT = 0.7  # A spline swings this far beyond both ends of the scale, at a corner of the mask.
MIN_VOXELS_AT_THE_TOP = 8
FEW_VALUES = 5
MIN_SHARE_OF_BACKGROUND = 0.2
MAX_SHARE_FLAT = 0.02
MAX_SHARE_TURNING = 0.5  # In noise, two of three voxels are a peak or a dip along a given axis.
MAX_SAMPLES = 100_000


def full_value(voxels: np.ndarray, values: np.ndarray) -> float | None:
    """What stands for "wholly inside" if the mask is soft. `values` are its different values other than 0."""
    top = _top_of_the_scale(voxels, values)
    if top is None or values[0] < -MAX_OVERSHOOT * top:
        return None
    reached = min(top, float(values[-1]))
    # Among many values, those near the ends of the scale are noise. Among few, each may be a structure.
    margin = 0.1 if values.size > FEW_VALUES else 0.0
    if np.mean(voxels < 0.03 * top) < MIN_SHARE_OF_BACKGROUND or _has_a_plateau(voxels, reached, margin):
        return None
    before, after = _neighbourhoods(voxels, reached, 0.25)
    if before.size and (before * after > 0).mean() > MAX_SHARE_TURNING:
        return None
    is_sloping = before.size and (before * after < 0).any(axis=0).mean() > 0.5
    return top if is_sloping or not _has_sharp_edges(voxels, reached) else None


def _top_of_the_scale(voxels: np.ndarray, values: np.ndarray) -> float | None:
    """None for the values of ordinary labels."""
    if values.size < 2 or values[-1] <= 0:
        return None
    highest = float(values[-1])
    if values.size <= FEW_VALUES and highest < 100 and (values == np.rint(values)).all():
        return None
    reach = 1 + (MAX_OVERSHOOT if values[0] < 0 else 0.05)
    if highest <= reach:
        return 1.0
    # A small lesion may stay below 255, but a round number such as 200 is a scale of its own.
    if 255 / 2 < highest <= 255 * reach and highest % 50:
        return 255.0
    is_a_plateau = values[0] > 0 and np.count_nonzero(voxels == values[-1]) >= MIN_VOXELS_AT_THE_TOP
    return highest if is_a_plateau else None


def _has_a_plateau(voxels: np.ndarray, top: float, margin: float) -> bool:
    """Between 0 and the top, an edge is a slope, while the label of another structure is flat."""
    around = _neighbourhoods(voxels, top, margin)
    return bool(around.size and (~around.any(axis=(0, 1))).mean() > MAX_SHARE_FLAT)


def _has_sharp_edges(voxels: np.ndarray, top: float) -> bool:
    """Whether, along every axis, the top somewhere borders on 0. Interpolating along one axis ends that."""
    full, empty = voxels > 0.9 * top, voxels == 0
    turned = ((np.moveaxis(full, axis, 0), np.moveaxis(empty, axis, 0)) for axis in range(3))
    return all((high[1:] & low[:-1]).any() or (high[:-1] & low[1:]).any() for high, low in turned)


def _neighbourhoods(voxels: np.ndarray, top: float, margin: float) -> np.ndarray:
    """Of the voxels further than `margin` from both ends of the scale.

    By side, axis and voxel: 1 where the neighbour is higher, -1 where it is lower, and 0 where it is the same.
    """
    between = np.flatnonzero((voxels > margin * top) & (voxels < (1 - margin) * top))
    index = np.array(np.unravel_index(between[:: between.size // MAX_SAMPLES + 1], voxels.shape))
    last, steps = np.array(voxels.shape)[:, None] - 1, np.eye(3, dtype=int)[:, :, None]
    beside = np.array([[voxels[tuple(np.clip(index + side * step, 0, last))] for step in steps] for side in (-1, 1)])
    change = beside - voxels[tuple(index)].astype(float)
    return np.sign(change) * (np.abs(change) > top / 1000)
