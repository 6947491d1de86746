"""The separate parts of a mask."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from harness.imaging.geometry import box_around, foreground_points, image_like

MIN_SHARE_OF_A_PART = 0.02
MAX_VOXELS_OF_A_SLIP = 3
MIN_NODULE_ML = 0.05  # a ball of 4.6 mm


@dataclass(frozen=True)
class Parts:
    """How many separate parts a mask has, and how many of them look like a slip of the hand."""

    parts: int
    specks: int
    """How many of them are too small or too flat to be a nodule, and hold next to nothing of the mask."""
    speck_distance_mm: float
    """From the farthest speck to the rest of the mask."""


def separate_parts(mask: sitk.Image) -> Parts:
    """Counts the parts. Voxels that touch, even at a corner, belong to one part."""
    parts = sitk.RelabelComponent(sitk.ConnectedComponent(mask[box_around(mask, 0)], True))  # the largest is 1
    labels = sitk.GetArrayViewFromImage(parts)
    if labels.max() == 1:
        return Parts(1, 0, 0.0)
    index = np.nonzero(labels)
    own = labels[index].astype(int) - 1
    sizes = np.bincount(own)
    is_tiny = sizes * np.prod(mask.GetSpacing()) / 1000 < MIN_NODULE_ML
    is_flat = np.any([_is_constant(along, own, sizes.size) for along in index], axis=0)
    is_speck = (sizes <= MAX_VOXELS_OF_A_SLIP) | ((sizes < MIN_SHARE_OF_A_PART * own.size) & (is_tiny | is_flat))
    is_speck[0] = False
    if not is_speck.any():
        return Parts(sizes.size, 0, 0.0)
    in_speck = is_speck[own]
    rest = image_like(np.concatenate([[False], ~is_speck])[labels].view(np.uint8), parts)
    points = foreground_points(parts)[in_speck]
    nearest = np.full(sizes.size, np.inf)
    np.minimum.at(nearest, own[in_speck], distances_mm(points, rest))
    return Parts(sizes.size, int(is_speck.sum()), float(nearest[is_speck].max()))


def distances_mm(points: np.ndarray, mask: sitk.Image) -> np.ndarray:
    """From each point to the mask's surface."""
    # A mask that fills its box has no contour there, so the box is widened first.
    return KDTree(foreground_points(sitk.BinaryContour(sitk.ConstantPad(mask, [1] * 3, [1] * 3)))).query(points)[0]


def _is_constant(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    one_of_each = np.zeros(count, values.dtype)
    one_of_each[groups] = values
    return np.bincount(groups, values != one_of_each[groups]) == 0
