"""Synthetic scans: the phantom's patients, and the toy cohort of `verify`."""

import numpy as np

from harness.execution.step import Needs, Values, Work

MASK_FILE, IMAGE_FILE = "mask.nii.gz", "{}.volume"
TOY_PATIENTS, TOY_SHAPE, TOY_SPACING_MM = 24, (16, 24, 24), 2.0


class PhantomPatient(Values):
    seed: int
    index: int


@Needs(memory_gb=1)
def phantom(given: PhantomPatient, work: Work) -> Values:
    """Its images pass through NIfTI like a user's, and are then kept only as the cache would keep them."""
    import SimpleITK as sitk

    from harness.cohort.phantom.patients import draw
    from harness.cohort.phantom.render import scans
    from harness.imaging.cached_volumes import save_volume
    from harness.imaging.formats.volumes import read_image

    for name, image in scans(draw(given.seed, given.index)):
        sitk.WriteImage(image, path := work.out / (MASK_FILE if name == "mask" else "scan.nii"))
        if name != "mask":
            save_volume(read_image(path), work.out / IMAGE_FILE.format(name))
            path.unlink()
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
