"""A synthetic abdominal CT of clinical size, and real scans from the folder that MVI_ZOO_TEST_DATA names."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import SimpleITK as sitk

from harness.imaging.geometry import image_like, mask_on_grid

ABDOMEN_SIZE = (512, 512, 80)
ABDOMEN_SPACING_MM = (0.76, 0.76, 2.5)
SPINE_RADIUS_MM = 20
LIVER_TUMOUR_CENTRE = (-109.5, -16.9, -125.0)
"""In LPS millimetres."""


class OutlinedScan(NamedTuple):
    """An image, and a lesion's mask on the same grid."""

    image: sitk.Image
    mask: sitk.Image


def abdomen(lesion_mm: float) -> OutlinedScan:
    """A body in air, with a spine and a ball-shaped lesion off centre."""
    middle = [size / 2 for size in ABDOMEN_SIZE]
    x, y, z = _millimetres_from(middle, ABDOMEN_SIZE, ABDOMEN_SPACING_MM)
    in_body = (y / 120) ** 2 + (x / 170) ** 2 <= 1
    in_spine = (y - 70) ** 2 + x**2 <= SPINE_RADIUS_MM**2
    in_lesion = z**2 + (y + 10) ** 2 + (x + 60) ** 2 <= (lesion_mm / 2) ** 2
    tissue_hu = np.where(in_body, 60, -1000) + 600 * in_spine + 50 * in_lesion
    noise_hu = 20 * np.random.default_rng(0).standard_normal(tissue_hu.shape, np.float32)

    image = sitk.GetImageFromArray((tissue_hu + noise_hu).astype(np.int16))
    image.SetSpacing(ABDOMEN_SPACING_MM)
    return OutlinedScan(image, image_like(in_lesion.astype(np.uint8), image))


def liver(lesion_mm: float) -> OutlinedScan:
    """The arterial CT of a large HCC, and a ball at the tumour's centre."""
    image = _read_real_scan("liver_ct/arterial.nii.gz")
    centre = image.TransformPhysicalPointToContinuousIndex(LIVER_TUMOUR_CENTRE)
    x, y, z = _millimetres_from(centre, image.GetSize(), image.GetSpacing())
    in_ball = x**2 + y**2 + z**2 <= (lesion_mm / 2) ** 2
    return OutlinedScan(image, image_like(in_ball.astype(np.uint8), image))


def sarcoma(patient: str) -> OutlinedScan:
    """A T1 MRI, and the tumour as it was outlined."""
    image = _read_real_scan(f"sarcoma_mr_pet/{patient}/mr_t1.nii.gz")
    mask = _read_real_scan(f"sarcoma_mr_pet/{patient}/mr_t1_mask.nii.gz") > 0
    return OutlinedScan(image, mask_on_grid(mask, image))


def _millimetres_from(
    centre_index: Sequence[float], size: Sequence[int], spacing_mm: Sequence[float]
) -> list[np.ndarray]:
    """The voxels' x, y and z from a point of the grid, as three arrays that broadcast to the shape (z, y, x)."""
    width, height, depth = size
    z_index, y_index, x_index = np.ogrid[:depth, :height, :width]
    axes = zip((x_index, y_index, z_index), centre_index, spacing_mm, strict=True)
    return [(index - centre) * spacing for index, centre, spacing in axes]


def _read_real_scan(relative_path: str) -> sitk.Image:
    folder = os.environ.get("MVI_ZOO_TEST_DATA")
    if not folder:
        pytest.skip("no real scans: set MVI_ZOO_TEST_DATA")
    return sitk.ReadImage(Path(folder, relative_path))


SCAN_LOADERS: dict[str, Callable[[], OutlinedScan]] = {
    "synthetic CT, 20 mm": partial(abdomen, 20),
    "synthetic CT, 60 mm": partial(abdomen, 60),
    "liver CT, 20 mm": partial(liver, 20),
    "liver CT, 60 mm": partial(liver, 60),
    "sarcoma MRI, smallest": partial(sarcoma, "STS_019"),
    "sarcoma MRI, median": partial(sarcoma, "STS_036"),
}
