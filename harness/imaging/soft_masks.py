"""Recognises a mask with blurred edges, as interpolation or a network's probabilities leave them."""

import numpy as np

MAX_OVERSHOOT = 1.3  # of a spline
MIN_VOXELS_AT_THE_TOP = 8
MAX_SAMPLES = 100_000


def full_value(voxels: np.ndarray, values: np.ndarray) -> float | None:
    """What stands for "wholly inside" if the mask is soft. `values` are its different values other than 0."""
    highest = float(values[-1])
    is_whole = bool((values == np.rint(values)).all())
    if values.size < 2 or highest <= 0 or (is_whole and values.size <= 5 and highest < 100):
        return None
    if highest <= MAX_OVERSHOOT:
        top = 1.0
    elif np.count_nonzero(voxels == values[-1]) >= MIN_VOXELS_AT_THE_TOP:
        top = highest
    elif 255 / 2 < highest <= 255 * MAX_OVERSHOOT:
        top = 255.0
    else:
        return None
    return top if values[0] >= (1 - MAX_OVERSHOOT) * top and _only_edges_lie_between(voxels, top) else None


def _only_edges_lie_between(voxels: np.ndarray, top: float) -> bool:
    """Between 0 and `top`, an edge is a slope. Another structure's label is flat there, and a scan is noisy."""
    between = np.flatnonzero((voxels > 0.1 * top) & (voxels < 0.9 * top))
    if not between.size:
        return top == 1
    index = np.array(np.unravel_index(between[:: between.size // MAX_SAMPLES + 1], voxels.shape))
    own, last = voxels[tuple(index)].astype(float), np.array(voxels.shape)[:, None] - 1

    def rises(direction: int) -> np.ndarray:
        """For each axis and voxel: 1 where the neighbour is higher, -1 where it is lower."""
        steps = direction * np.eye(3, dtype=int)[:, :, None]
        change = np.array([voxels[tuple(np.clip(index + step, 0, last))] - own for step in steps])
        return np.sign(change) * (np.abs(change) > top / 1000)

    before, after = rises(-1), rises(1)
    sloping, turning = (before * after < 0).any(axis=0), before * after > 0
    flat = ~(before.any(axis=0) | after.any(axis=0))
    return bool(sloping.mean() > 0.5 and flat.mean() < 0.02 and turning.mean() < 0.3)
