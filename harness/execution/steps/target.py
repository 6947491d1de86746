"""What a segmenting entry learns and is scored on: a scan's lesions, joined and grown."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.contract.storage import load_mask, save_mask
from harness.execution.steps import Work
from harness.imaging.geometry import grow, image_like
from harness.imaging.staged import load_lesion


def run(work: Work) -> dict[str, Any]:
    first, *others = work.series("masks")
    grid = load_lesion(first, work.files["grid"])
    joined = sitk.GetArrayFromImage(grid)
    for path in others:
        joined |= load_mask(path)
    grown = grow(image_like(joined, grid), work.spec["margin_mm"])
    save_mask(np.asarray(sitk.GetArrayViewFromImage(grown), dtype=bool), work.out / "mask.npz")
    return {}
