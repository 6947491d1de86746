"""Which voxels are measured. A mask that cannot be measured raises `ValueError`."""

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import filled_box, same_grid
from harness.imaging.radiomics_engine.boxes import VoxelBox
from harness.imaging.radiomics_engine.parameters import ExtractionSettings


def binary(mask: sitk.Image) -> tuple[sitk.Image, VoxelBox]:
    """The label 1 as a mask of bytes, and its box."""
    if mask.GetPixelID() == sitk.sitkUInt8:
        voxels = sitk.GetArrayViewFromImage(mask)
        if (box := filled_box(voxels)) and voxels[box].max() == 1:
            return mask, box
    mask = sitk.Cast(mask, sitk.sitkUInt32) == 1
    if box := filled_box(sitk.GetArrayViewFromImage(mask)):
        return mask, box
    raise ValueError("no voxel of the mask is left")


def on_grid_of(image: sitk.Image, mask: sitk.Image, settings: ExtractionSettings) -> sitk.Image:
    """The same mask, unless `correctMask` has to move it."""
    if same_grid(image, mask, settings.geometryTolerance or 1e-6):
        return mask
    if not settings.correctMask:
        raise ValueError("the mask is not on the image's grid; set correctMask")
    return sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)


def check_size(inside: np.ndarray, settings: ExtractionSettings) -> None:
    """`inside` is cut to its box."""
    dimensions, voxels = sum(size > 1 for size in inside.shape), np.count_nonzero(inside)
    if voxels == 1:
        raise ValueError("the mask is a single voxel")
    if dimensions < settings.minimumROIDimensions:
        needed = settings.minimumROIDimensions
        raise ValueError(f"the mask extends along {dimensions} of the axes, and minimumROIDimensions is {needed}")
    if settings.minimumROISize and voxels <= settings.minimumROISize:
        raise ValueError(f"the mask has {voxels} voxels, and needs more than minimumROISize, {settings.minimumROISize}")


def resegmented(voxels: np.ndarray, inside: np.ndarray, settings: ExtractionSettings) -> tuple[np.ndarray, VoxelBox]:
    """The part of `inside` whose values are in `resegmentRange`, and the box of that part."""
    values, limits = voxels[inside], sorted(settings.resegmentRange or ())
    if settings.resegmentMode == "relative":
        limits = [values.max() * limit for limit in limits]
    elif settings.resegmentMode == "sigma":
        limits = [values.mean() + values.std() * limit for limit in limits]
    kept = inside.copy()
    kept[inside] = (values >= limits[0]) & (values <= (limits[1] if len(limits) > 1 else np.inf))
    if box := filled_box(kept):
        return kept, box
    raise ValueError("no voxel of the mask is in resegmentRange")
