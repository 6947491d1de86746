"""A picture of one lesion's outline on one aligned image."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.execution.steps import Work
from harness.imaging.geometry import foreground_points
from harness.imaging.staged import load_float_image, load_lesion

PIXELS = 192
CONTEXT_MM = 20.0
OUTLINE_COLOUR = (255, 200, 0)
CT_WINDOW = (-100.0, 250.0)


def run(work: Work) -> dict[str, Any]:
    image = load_float_image(work.files["image"], work.files["grid"])
    mask = load_lesion(work.files["mask"], work.files["grid"])
    sitk.WriteImage(_picture(image, mask, work.spec["is_ct"]), work.out / "outline.jpg", compressionLevel=85)
    return {}


def _picture(image: sitk.Image, mask: sitk.Image, is_ct: bool) -> sitk.Image:
    """Axial, through the lesion's middle, and as a radiologist sees it: the patient's right on the left."""
    points = foreground_points(mask, 20_000)
    low, high = points.min(axis=0), points.max(axis=0)
    width = (high - low)[:2].max() + 2 * CONTEXT_MM
    level = np.sort(points[:, 2])[len(points) // 2]
    view = sitk.Image(PIXELS, PIXELS, 1, sitk.sitkFloat32)
    view.SetSpacing([width / PIXELS] * 3)
    view.SetOrigin([*((low + high)[:2] - width) / 2, level])
    grey = sitk.GetArrayFromImage(sitk.Resample(image, view, sitk.Transform(), sitk.sitkLinear, np.nan))[0]
    inside = sitk.GetArrayFromImage(sitk.Resample(mask, view, sitk.Transform(), sitk.sitkNearestNeighbor))[0] > 0
    shown = grey[np.isfinite(grey)]
    dark, bright = CT_WINDOW if is_ct or not shown.size else np.percentile(shown, [0.5, 99.5])
    grey = np.nan_to_num(np.clip((grey - dark) / max(bright - dark, 1e-9), 0, 1))
    colours = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
    near = np.any([np.roll(inside, shift, axis) for axis in (0, 1) for shift in (-2, -1, 1, 2)], axis=0)
    colours[near & ~inside] = OUTLINE_COLOUR
    return sitk.GetImageFromArray(colours, isVector=True)
