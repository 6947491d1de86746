"""Writes the scans of `verify`'s cohort: a bright ball of random size in noise."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.execution.steps import Work

SHAPE, SPACING_MM = (16, 24, 24), 2.0


def run(work: Work) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    for patient in range(work.spec["patients"]):
        centre = np.reshape(SHAPE, (3, 1, 1, 1)) / 2 + rng.uniform(-1, 1, (3, 1, 1, 1))
        ball = np.linalg.norm(np.indices(SHAPE) - centre, axis=0) * SPACING_MM < rng.uniform(5, 9)
        scan = rng.normal(60, rng.uniform(5, 15), SHAPE) + rng.uniform(30, 80) * ball
        for name, voxels in (("scan", scan.astype(np.int16)), ("mask", ball.astype(np.uint8))):
            image = sitk.GetImageFromArray(voxels)
            image.SetSpacing([SPACING_MM] * 3)
            sitk.WriteImage(image, work.out / f"{name}-{patient}.mha")
    return {}
