"""Synthetic scans: the phantom's patients, and the toy cohort of `verify`."""

import numpy as np

from harness.execution.step import StepContext, StepRequirements, Values

MASK_FILE = "mask.nii.gz"
IMAGE_FILE = "{}.volume"
"""The braces take the image's name."""

TOY_PATIENTS = 24
TOY_SHAPE = (16, 24, 24)
TOY_SPACING_MM = 2.0


class PhantomPatient(Values):
    """Which of the phantom's patients to render."""

    seed: int
    index: int


@StepRequirements(memory_gb=1)
def phantom(patient: PhantomPatient, step_context: StepContext) -> Values:
    """Renders one patient's mask and images.

    The images pass through NIfTI files like a user's. They are then kept only in the cache's own format.
    """
    import SimpleITK as sitk

    from harness.cohort.phantom.patients import draw_patient
    from harness.cohort.phantom.render import render_scans
    from harness.imaging.cached_volumes import save_volume
    from harness.imaging.formats.volumes import read_image

    for name, volume in render_scans(draw_patient(patient.seed, patient.index)):
        if name == "mask":
            sitk.WriteImage(volume, step_context.out / MASK_FILE)
            continue
        nifti_path = step_context.out / "scan.nii"
        sitk.WriteImage(volume, nifti_path)
        save_volume(read_image(nifti_path), step_context.out / IMAGE_FILE.format(name))
        nifti_path.unlink()
    return Values()


@StepRequirements(memory_gb=1)
def toy_scans(no_input: Values, step_context: StepContext) -> Values:
    """Writes a scan and a mask for each toy patient."""
    import SimpleITK as sitk

    rng = np.random.default_rng(0)
    for patient in range(TOY_PATIENTS):
        scan, mask = _toy_lesion(rng)
        for name, voxels in (("scan", scan), ("mask", mask)):
            volume = sitk.GetImageFromArray(voxels)
            volume.SetSpacing([TOY_SPACING_MM] * 3)
            sitk.WriteImage(volume, step_context.out / f"{name}-{patient}.mha")
    return Values()


def _toy_lesion(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Gives a scan with a bright ball of random size in noise, and the ball's mask."""
    centre = np.reshape(TOY_SHAPE, (3, 1, 1, 1)) / 2 + rng.uniform(-1, 1, (3, 1, 1, 1))
    radius_mm = rng.uniform(5, 9)
    noise_hu = rng.uniform(5, 15)
    tissue = rng.normal(60, noise_hu, TOY_SHAPE)
    contrast_hu = rng.uniform(30, 80)

    distance_mm = np.linalg.norm(np.indices(TOY_SHAPE) - centre, axis=0) * TOY_SPACING_MM
    ball = distance_mm < radius_mm
    scan = tissue + contrast_hu * ball
    return scan.astype(np.int16), ball.astype(np.uint8)
