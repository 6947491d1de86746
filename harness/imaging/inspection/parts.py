"""Counts the separate parts of a mask, and the specks among them: tiny parts that were probably drawn by mistake."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from harness.imaging.geometry import MM3_IN_ML, box_around, foreground_points, image_like

MAX_VOXELS_OF_A_SLIP = 3
"""A part with no more voxels than this is always a speck."""
MIN_SHARE_OF_A_PART = 0.02
"""A part that holds less of the mask than this is a speck, if it is also too small or too flat for a nodule."""
MIN_NODULE_ML = 0.05
"""A smaller part is too small for a nodule. This is the volume of a ball with a diameter of 4.6 mm."""


@dataclass(frozen=True)
class Parts:
    """How many separate parts a mask has, and how many of them were probably drawn by mistake."""

    parts: int
    specks: int = 0
    """The number of parts that are too small or too flat to be a nodule, and hold almost nothing of the mask."""
    speck_distance_mm: float = 0.0
    """The distance from the farthest speck to the rest of the mask."""


def separate_parts(mask: sitk.Image) -> Parts:
    """Counts the parts and the specks. Voxels that touch, even at a corner, belong to one part."""
    component_filter = sitk.ConnectedComponentImageFilter()
    component_filter.FullyConnectedOn()
    components = component_filter.Execute(mask[box_around(mask, 0)])
    label_image = sitk.RelabelComponent(components)  # The largest part gets the label 1.
    labels = sitk.GetArrayViewFromImage(label_image)
    if labels.max() == 1:
        return Parts(parts=1)

    voxel_indices = np.nonzero(labels)
    part_of_voxel = labels[voxel_indices].astype(int) - 1
    is_speck = _which_parts_are_specks(voxel_indices, part_of_voxel, voxel_mm3=float(np.prod(mask.GetSpacing())))
    if not is_speck.any():
        return Parts(parts=is_speck.size)
    return Parts(
        parts=is_speck.size,
        specks=int(is_speck.sum()),
        speck_distance_mm=_farthest_speck_mm(label_image, part_of_voxel, is_speck),
    )


def distances_mm(points: np.ndarray, mask: sitk.Image) -> np.ndarray:
    """The distance from each point to the mask's surface."""
    # A mask that fills its box has no contour there, so the box is widened first.
    padded = sitk.ConstantPad(mask, [1, 1, 1], [1, 1, 1])
    surface_points = foreground_points(sitk.BinaryContour(padded))
    distances, _ = KDTree(surface_points).query(points)
    return distances


def _which_parts_are_specks(
    voxel_indices: tuple[np.ndarray, ...], part_of_voxel: np.ndarray, voxel_mm3: float
) -> np.ndarray:
    """For each part, whether it is a speck. Part 0 is the largest, and never is one."""
    voxel_counts = np.bincount(part_of_voxel)
    is_minor = voxel_counts < MIN_SHARE_OF_A_PART * part_of_voxel.size
    is_tiny = voxel_counts * voxel_mm3 / MM3_IN_ML < MIN_NODULE_ML
    is_flat = np.zeros(voxel_counts.size, bool)
    for index_along_axis in voxel_indices:
        is_flat |= _is_constant_in_each_part(index_along_axis, part_of_voxel, voxel_counts.size)
    is_speck = (voxel_counts <= MAX_VOXELS_OF_A_SLIP) | (is_minor & (is_tiny | is_flat))
    is_speck[0] = False
    return is_speck


def _is_constant_in_each_part(values: np.ndarray, part_of_voxel: np.ndarray, part_count: int) -> np.ndarray:
    """For each part, whether all its voxels have the same value."""
    any_value_of_part = np.zeros(part_count, values.dtype)
    any_value_of_part[part_of_voxel] = values
    differs = values != any_value_of_part[part_of_voxel]
    return np.bincount(part_of_voxel, weights=differs) == 0


def _farthest_speck_mm(label_image: sitk.Image, part_of_voxel: np.ndarray, is_speck: np.ndarray) -> float:
    """The widest gap between a speck and the parts that are no specks."""
    is_label_kept = np.concatenate([[False], ~is_speck])  # The label 0 is the background.
    without_specks = image_like(is_label_kept[sitk.GetArrayViewFromImage(label_image)].view(np.uint8), label_image)
    is_voxel_in_speck = is_speck[part_of_voxel]
    speck_points = foreground_points(label_image)[is_voxel_in_speck]
    gap_of_part = np.full(is_speck.size, np.inf)
    np.minimum.at(gap_of_part, part_of_voxel[is_voxel_in_speck], distances_mm(speck_points, without_specks))
    return float(gap_of_part[is_speck].max())
