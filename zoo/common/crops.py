"""Fixed-size crops of a lesion on every image. This needs SimpleITK, so import it inside `prepare`.

A crop is a square of the tumour's longer in-plane extent plus `margin_mm` on each side, scaled to `size` pixels.
CT is clipped to `ct_window`. All three are settings. Each function returns a sample that holds a z-scored (z, y, x)
array under each image's name.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.contract import Case, modality

Settings = Mapping[str, Any]

_BLANK_RELATIVE_SD = 1e-6
"""A slice counts as blank if its standard deviation is at most this share of its mean.

Rounding leaves tiny differences in a blank slice, and z-scoring must not enlarge them into a pattern.
"""


@dataclass(frozen=True)
class Box:
    """A tumour's bounding box, along the axes of its mask. Vectors are (x, y, z), in mm."""

    centre: np.ndarray
    axes: np.ndarray
    """The mask's direction matrix, with an axis in each column."""
    extent: np.ndarray
    spacing: np.ndarray
    areas: np.ndarray
    """The number of tumour voxels on each slice of the box."""

    def offset(self, slice_index: Any) -> Any:
        """The distance in mm from the centre to a slice of the box, or to each of an array of slices."""
        middle_slice = (len(self.areas) - 1) / 2
        return (slice_index - middle_slice) * self.spacing[2]

    def point(self, x: float, y: float, z: float) -> np.ndarray:
        """The position in the patient of a point given in mm from the centre, along the box's axes."""
        return self.centre + self.axes @ (x, y, z)


def tumour_slices(case: Case, settings: Settings) -> dict[str, np.ndarray]:
    """Crops as many slices as the tumour has on the first image, or `max_slices` spread evenly over them.

    Each slice is z-scored by itself. The sample's `z_mm` holds each slice's position in the patient.
    """
    boxes = _box_of_each_image(case)
    first_box = next(iter(boxes.values()))
    slice_count = min(len(first_box.areas), settings["max_slices"])

    def offsets_mm(box: Box) -> np.ndarray:
        evenly_spread = (np.arange(slice_count) + 0.5) * len(box.areas) / slice_count
        return box.offset(evenly_spread.astype(int))

    sample = _crop_images(case, boxes, offsets_mm, settings, z_score_each_slice=True)
    sample["z_mm"] = np.array([first_box.point(0, 0, offset)[2] for offset in offsets_mm(first_box)])
    return sample


def largest_slice(case: Case, settings: Settings) -> dict[str, np.ndarray]:
    """Crops the one slice with the most tumour."""

    def offsets_mm(box: Box) -> np.ndarray:
        return box.offset(np.array([box.areas.argmax()]))

    return _crop_images(case, _box_of_each_image(case), offsets_mm, settings)


def whole_lesion(case: Case, settings: Settings) -> dict[str, np.ndarray]:
    """Crops `depth` evenly spaced slices that span the tumour and its margin above and below."""
    depth = settings["depth"]
    shares_of_height = (np.arange(depth) + 0.5) / depth - 0.5

    def offsets_mm(box: Box) -> np.ndarray:
        height_mm = box.extent[2] + 2 * settings["margin_mm"]
        return shares_of_height * height_mm

    return _crop_images(case, _box_of_each_image(case), offsets_mm, settings)


def _box_of_each_image(case: Case) -> dict[str, Box]:
    """Gives every image the box of the first mask that is not empty, so that their slices correspond.

    An image whose own mask lies elsewhere keeps its own box.
    """
    mask_boxes = {name: _bounding_box(case.masks[name]) for name in case.images}
    shared_box = next((box for box in mask_boxes.values() if box), None)
    if shared_box is None:
        raise ValueError("The lesion's mask is empty on every image.")
    return {name: box if box and _are_apart(box, shared_box) else shared_box for name, box in mask_boxes.items()}


def _are_apart(box: Box, other: Box) -> bool:
    """Whether the centres are over a voxel apart. Moving one mask between two grids shifts its box by less."""
    return math.dist(box.centre, other.centre) > max(*box.spacing, *other.spacing)


def _bounding_box(mask: sitk.Image) -> Box | None:
    """Finds the box around a mask's voxels. An empty mask has none."""
    voxels = sitk.GetArrayViewFromImage(mask)
    areas = np.count_nonzero(voxels, axis=(1, 2))
    if not areas.any():
        return None
    projection = voxels.any(axis=0)
    x_indices = np.flatnonzero(projection.any(axis=0))
    y_indices = np.flatnonzero(projection.any(axis=1))
    z_indices = np.flatnonzero(areas)
    first = np.array([x_indices[0], y_indices[0], z_indices[0]])
    last = np.array([x_indices[-1], y_indices[-1], z_indices[-1]])
    centre_index = (first + last) / 2
    spacing = np.array(mask.GetSpacing())
    return Box(
        centre=np.array(mask.TransformContinuousIndexToPhysicalPoint(centre_index.tolist())),
        axes=np.reshape(mask.GetDirection(), (3, 3)),
        extent=(last - first + 1) * spacing,
        spacing=spacing,
        areas=areas[z_indices[0] : z_indices[-1] + 1],
    )


def _crop_images(
    case: Case,
    boxes: Mapping[str, Box],
    offsets_mm: Callable[[Box], np.ndarray],
    settings: Settings,
    *,
    z_score_each_slice: bool = False,
) -> dict[str, np.ndarray]:
    """Crops each image on the slices that `offsets_mm` gives, as distances from the centre of the image's box."""
    z_score_axes = (1, 2) if z_score_each_slice else (0, 1, 2)
    crops = {}
    for name, box in boxes.items():
        image = case.images[name]
        side_mm = box.extent[:2].max() + 2 * settings["margin_mm"]
        crop = np.stack([_square_slice(image, box, offset, side_mm, settings["size"]) for offset in offsets_mm(box)])
        if modality(name) == "ct":
            crop = crop.clip(*settings["ct_window"])
        crops[name] = _z_score(crop, z_score_axes)
    return crops


def _square_slice(image: sitk.Image, box: Box, offset_mm: float, side_mm: float, size: int) -> np.ndarray:
    """Resamples one slice to `size` by `size` pixels. Beyond the image, the nearest voxel repeats."""
    # It is sampled at the image's own resolution and then averaged, since a large lesion would otherwise alias.
    oversampling = math.ceil(side_mm / size / min(image.GetSpacing()[:2]))
    step_mm = side_mm / size / oversampling
    corner_mm = (step_mm - side_mm) / 2
    plane = sitk.Resample(
        image,
        size=(size * oversampling, size * oversampling, 1),
        interpolator=sitk.sitkLinear,
        outputOrigin=box.point(corner_mm, corner_mm, offset_mm).tolist(),
        outputSpacing=(step_mm, step_mm, 1.0),
        outputDirection=box.axes.ravel().tolist(),
        outputPixelType=sitk.sitkFloat32,
        useNearestNeighborExtrapolator=True,
    )
    pixels = np.nan_to_num(sitk.GetArrayFromImage(plane), posinf=0, neginf=0)
    return pixels.reshape(size, oversampling, size, oversampling).mean(axis=(1, 3), dtype=np.float64)


def _z_score(crop: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """Standardises a crop over `axes`, in half precision. A blank crop or slice becomes all zeros."""
    mean = crop.mean(axes, keepdims=True)
    sd = crop.std(axes, keepdims=True)
    varies = sd > _BLANK_RELATIVE_SD * np.abs(mean)
    z_scores = (crop - mean) / np.where(varies, sd, np.inf)
    return z_scores.astype(np.float16)
