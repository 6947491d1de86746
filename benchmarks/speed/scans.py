"""A synthetic abdominal CT of clinical size, and real scans from the folder that MVI_ZOO_TEST_DATA names."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from harness.imaging.geometry import image_like, mask_on_grid

SHAPE, SPACING = (80, 512, 512), (0.76, 0.76, 2.5)


def abdomen(lesion_mm):
    """A body in air, with a spine and a ball-shaped lesion off centre; and the lesion's mask."""
    z, y, x = (
        (index - size / 2) * step
        for index, size, step in zip(np.ogrid[:80, :512, :512], SHAPE, SPACING[::-1], strict=True)
    )
    lesion = z**2 + (y + 10) ** 2 + (x + 60) ** 2 <= (lesion_mm / 2) ** 2
    tissue = np.where((y / 120) ** 2 + (x / 170) ** 2 <= 1, 60, -1000) + 600 * ((y - 70) ** 2 + x**2 <= 20**2)
    voxels = tissue + 50 * lesion + 20 * np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    image, mask = sitk.GetImageFromArray(voxels.astype(np.int16)), sitk.GetImageFromArray(lesion.view(np.uint8))
    image.SetSpacing(SPACING)
    mask.SetSpacing(SPACING)
    return image, mask


def real(path):
    if not (folder := os.environ.get("MVI_ZOO_TEST_DATA")):
        pytest.skip("no real scans: set MVI_ZOO_TEST_DATA")
    return sitk.ReadImage(Path(folder, path))


def liver(lesion_mm):
    """The arterial CT of a large HCC, and a ball at the tumour's centre."""
    image = real("liver_ct/arterial.nii.gz")
    centre = image.TransformPhysicalPointToContinuousIndex((-109.5, -16.9, -125.0))
    axes = zip(np.ogrid[tuple(map(slice, image.GetSize()))], centre, image.GetSpacing(), strict=True)
    ball = sum(((index - middle) * step) ** 2 for index, middle, step in axes) <= (lesion_mm / 2) ** 2
    return image, image_like(ball.T.astype(np.uint8), image)


def sarcoma(patient):
    """A T1 MRI, and the tumour as it was outlined."""
    image = real(f"sarcoma_mr_pet/{patient}/mr_t1.nii.gz")
    return image, mask_on_grid(real(f"sarcoma_mr_pet/{patient}/mr_t1_mask.nii.gz") > 0, image)


LESIONS = {
    **{f"synthetic CT, {mm} mm": partial(abdomen, mm) for mm in (20, 60)},
    **{f"liver CT, {mm} mm": partial(liver, mm) for mm in (20, 60)},
    "sarcoma MRI, smallest": partial(sarcoma, "STS_019"),
    "sarcoma MRI, median": partial(sarcoma, "STS_036"),
}
