"""A synthetic abdominal CT of clinical size."""

import numpy as np
import SimpleITK as sitk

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
