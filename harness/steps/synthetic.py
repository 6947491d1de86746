"""Synthetic scans: the phantom's patients, and the toy cohort of `verify`."""

import numpy as np

from harness.execution.step import Needs, Values, Work

TOY_PATIENTS, TOY_SHAPE, TOY_SPACING_MM = 24, (16, 24, 24), 2.0


class PhantomPatient(Values):
    seed: int
    index: int


@Needs(memory_gb=1)
def phantom(given: PhantomPatient, work: Work) -> Values:
    from harness.cohort.phantom.patients import draw
    from harness.cohort.phantom.render import write_scans

    write_scans(draw(given.seed, given.index), work.out)
    return Values()


@Needs(memory_gb=1)
def toy_scans(given: Values, work: Work) -> Values:
    """For each patient, a bright ball of random size in noise."""
    import SimpleITK as sitk

    rng = np.random.default_rng(0)
    for patient in range(TOY_PATIENTS):
        centre = np.reshape(TOY_SHAPE, (3, 1, 1, 1)) / 2 + rng.uniform(-1, 1, (3, 1, 1, 1))
        ball = np.linalg.norm(np.indices(TOY_SHAPE) - centre, axis=0) * TOY_SPACING_MM < rng.uniform(5, 9)
        scan = rng.normal(60, rng.uniform(5, 15), TOY_SHAPE) + rng.uniform(30, 80) * ball
        for name, voxels in (("scan", scan.astype(np.int16)), ("mask", ball.astype(np.uint8))):
            image = sitk.GetImageFromArray(voxels)
            image.SetSpacing([TOY_SPACING_MM] * 3)
            sitk.WriteImage(image, work.out / f"{name}-{patient}.mha")
    return Values()
