"""Decides which voxels are measured. A mask that cannot be measured raises `ValueError`."""

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import filled_box, same_grid
from harness.imaging.radiomics_engine.boxes import VoxelBox
from harness.imaging.radiomics_engine.parameters import ExtractionSettings

_DEFAULT_GEOMETRY_TOLERANCE = 1e-6


def binarise(mask: sitk.Image) -> tuple[sitk.Image, VoxelBox]:
    """Gives a mask of bytes that has only the label 1, and the box around that label."""
    if mask.GetPixelID() == sitk.sitkUInt8:
        voxels = sitk.GetArrayViewFromImage(mask)
        box = filled_box(voxels)
        if box and voxels[box].max() == 1:  # It is binary already, and need not be copied.
            return mask, box
    binary_mask = sitk.Cast(mask, sitk.sitkUInt32) == 1
    box = filled_box(sitk.GetArrayViewFromImage(binary_mask))
    if not box:
        raise ValueError("no voxel of the mask is left")
    return binary_mask, box


def on_grid_of(image: sitk.Image, mask: sitk.Image, settings: ExtractionSettings) -> sitk.Image:
    """Gives the same mask if it is on the image's grid. Otherwise it is resampled, if `correctMask` allows that."""
    if same_grid(image, mask, settings.geometryTolerance or _DEFAULT_GEOMETRY_TOLERANCE):
        return mask
    if not settings.correctMask:
        raise ValueError("the mask is not on the image's grid; set correctMask")
    return sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)


def check_size(inside: np.ndarray, settings: ExtractionSettings) -> None:
    """Refuses a region that is too small or too flat. `inside` is its mask, cut to its box."""
    voxel_count = np.count_nonzero(inside)
    if voxel_count == 1:
        raise ValueError("the mask is a single voxel")
    dimensions = sum(size > 1 for size in inside.shape)
    if dimensions < settings.minimumROIDimensions:
        raise ValueError(
            f"the mask extends along {dimensions} of the axes, "
            f"and minimumROIDimensions is {settings.minimumROIDimensions}"
        )
    if settings.minimumROISize and voxel_count <= settings.minimumROISize:
        raise ValueError(
            f"the mask has {voxel_count} voxels, and needs more than minimumROISize, {settings.minimumROISize}"
        )


def resegment(voxels: np.ndarray, inside: np.ndarray, settings: ExtractionSettings) -> tuple[np.ndarray, VoxelBox]:
    """Gives the part of `inside` whose values are in `resegmentRange`, and the box around that part."""
    values = voxels[inside]
    limits = sorted(settings.resegmentRange or ())
    if settings.resegmentMode == "relative":
        limits = [values.max() * limit for limit in limits]
    elif settings.resegmentMode == "sigma":
        limits = [values.mean() + values.std() * limit for limit in limits]
    lowest = limits[0]
    highest = limits[-1] if len(limits) > 1 else np.inf

    kept = inside.copy()
    kept[inside] = (values >= lowest) & (values <= highest)
    box = filled_box(kept)
    if not box:
        raise ValueError("no voxel of the mask is in resegmentRange")
    return kept, box
