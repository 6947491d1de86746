"""Brings one image and one lesion's mask together: the image is registered, the mask put on its grid."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.execution.steps import Work
from harness.imaging.geometry import mask_on_grid
from harness.imaging.staged import save_alignment

BLANK_FROM_VOXELS = 10
"""Fewer can have one value by chance."""


def run(work: Work) -> dict[str, Any]:
    image, mask = (sitk.ReadImage(work.files[name]) for name in ("image", "mask"))
    moved = None
    if "reference" in work.files:
        from harness.imaging.registration import register  # SciPy is slow to import.

        reference = sitk.ReadImage(work.files["reference"])
        found = register(reference, mask_on_grid(mask, reference), image)
        image = found.apply(image)
        moved = {
            "improved": found.improved,
            "shift_mm": found.shift_mm,
            "rotation_degrees": found.rotation_degrees,
            "gave_up": found.gave_up,
            "refinement_failed": found.refinement_failed,
        }
    mask = mask_on_grid(mask, image)
    save_alignment(mask, work.out / "grid.json", work.out / "mask.npz")
    inside = sitk.GetArrayViewFromImage(mask) > 0
    values = sitk.GetArrayViewFromImage(image)[inside]
    return {
        "registration": moved,
        "median": float(np.median(values)),
        "is_blank": bool(values.size >= BLANK_FROM_VOXELS and values.min() == values.max()),
        "touches_edge": any(bool(inside.take([0, -1], axis).any()) for axis in range(3)),
    }
