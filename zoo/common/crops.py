"""Fixed-size crops of a lesion on every image. This needs SimpleITK, so import it inside `prepare`.

A crop is a square of the tumour's longer in-plane extent plus `margin_mm` on each side, scaled to `size`
pixels. Each function returns a sample that holds a z-scored (z, y, x) array under each image's name.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.contract import Case, modality

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Box:
    """A tumour's bounding box, along the axes of its mask. Vectors are (x, y, z), in mm."""

    centre: np.ndarray
    axes: np.ndarray
    extent: np.ndarray
    spacing: np.ndarray
    areas: np.ndarray
    """Tumour voxels on each slice of the box."""

    def offset(self, slice_index: Any) -> Any:
        """From the centre to a slice of the box, in mm."""
        return (slice_index - (len(self.areas) - 1) / 2) * self.spacing[2]

    def point(self, x: float, y: float, z: float) -> np.ndarray:
        """The position in the patient of a point given in mm from the centre, along the box's axes."""
        return self.centre + self.axes @ (x, y, z)


def tumour_slices(case: Case, settings: Settings) -> dict[str, np.ndarray]:
    """The first image's slices through the tumour, or `max_slices` spread evenly over them.

    `z_mm` holds each slice's position in the patient.
    """
    boxes = _boxes(case)
    first = next(iter(boxes.values()))
    count = min(len(first.areas), settings["max_slices"])

    def offsets(box: Box) -> np.ndarray:
        return box.offset(((np.arange(count) + 0.5) * len(box.areas) / count).astype(int))

    positions = np.array([first.point(0, 0, offset)[2] for offset in offsets(first)])
    return _crops(case, boxes, offsets, settings, per_slice=True) | {"z_mm": positions}


def largest_slice(case: Case, settings: Settings) -> dict[str, np.ndarray]:
    """The one slice with the most tumour."""
    return _crops(case, _boxes(case), lambda box: box.offset(box.areas.argmax(0, keepdims=True)), settings)


def whole_lesion(case: Case, settings: Settings) -> dict[str, np.ndarray]:
    """`depth` slices that span the tumour and its margin above and below."""
    shares = (np.arange(settings["depth"]) + 0.5) / settings["depth"] - 0.5
    return _crops(case, _boxes(case), lambda box: shares * (box.extent[2] + 2 * settings["margin_mm"]), settings)


def _boxes(case: Case) -> dict[str, Box]:
    """One box for all images, so that slices correspond, except where an image has its tumour elsewhere."""
    own = {name: _box(case.masks[name]) for name in case.images}
    shared = next(filter(None, own.values()), None)
    if shared is None:
        raise ValueError("The lesion's mask is empty on every image.")
    # Moving one mask between two grids shifts its box by less than a voxel.
    return {
        name: box if box and math.dist(box.centre, shared.centre) > max(*box.spacing, *shared.spacing) else shared
        for name, box in own.items()
    }


def _box(mask: sitk.Image) -> Box | None:
    voxels = sitk.GetArrayViewFromImage(mask)
    areas = np.count_nonzero(voxels, axis=(1, 2))
    if not areas.any():
        return None
    shadow = voxels.any(axis=0)
    low, high = np.array([np.flatnonzero(hit)[[0, -1]] for hit in (shadow.any(0), shadow.any(1), areas)]).T
    spacing = np.array(mask.GetSpacing())
    return Box(
        centre=np.array(mask.TransformContinuousIndexToPhysicalPoint(((low + high) / 2).tolist())),
        axes=np.reshape(mask.GetDirection(), (3, 3)),
        extent=(high - low + 1) * spacing,
        spacing=spacing,
        areas=areas[low[2] : high[2] + 1],
    )


def _crops(
    case: Case,
    boxes: Mapping[str, Box],
    offsets: Callable[[Box], np.ndarray],
    settings: Settings,
    per_slice: bool = False,
) -> dict[str, np.ndarray]:
    crops = {}
    for name, box in boxes.items():
        image = case.images[name]
        side = box.extent[:2].max() + 2 * settings["margin_mm"]
        crop = np.stack([_plane(image, box, offset, side, settings["size"]) for offset in offsets(box)])
        if modality(name) == "ct":
            crop = crop.clip(*settings["ct_window"])
        crops[name] = _z_score(crop, (1, 2) if per_slice else (0, 1, 2))
    return crops


def _plane(image: sitk.Image, box: Box, offset: float, side: float, size: int) -> np.ndarray:
    """One square slice. Beyond the image, the nearest voxel repeats."""
    # Sampled at the image's own resolution and then averaged, or a large lesion would alias.
    factor = math.ceil(side / size / min(image.GetSpacing()[:2]))
    step = side / size / factor
    corner = (step - side) / 2
    plane = sitk.Resample(
        image,
        size=(size * factor, size * factor, 1),
        interpolator=sitk.sitkLinear,
        outputOrigin=box.point(corner, corner, offset).tolist(),
        outputSpacing=(step, step, 1.0),
        outputDirection=box.axes.ravel().tolist(),
        outputPixelType=sitk.sitkFloat32,
        useNearestNeighborExtrapolator=True,
    )
    pixels = np.nan_to_num(sitk.GetArrayFromImage(plane), posinf=0, neginf=0)
    return pixels.reshape(size, factor, size, factor).mean(axis=(1, 3), dtype=np.float64)


def _z_score(crop: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    mean, spread = crop.mean(axes, keepdims=True), crop.std(axes, keepdims=True)
    # Rounding leaves a trace of spread in a blank slice, which must not be blown up into a pattern.
    varies = spread > 1e-6 * np.abs(mean)
    return ((crop - mean) / np.where(varies, spread, np.inf)).astype(np.float16)
