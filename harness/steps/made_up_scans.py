"""Makes artificial scans, on which a bundle's stored answers are checked."""

import numpy as np

from harness.execution.step import StepContext, StepRequirements, Values
from harness.steps.read import READERS

SCAN_FILE = "scan-{lesion}-{image}.mha"
MASK_FILE = "mask-{lesion}.mha"
SHAPE = (16, 48, 48)
SPACING_MM = 2.0


class MadeUpScans(Values):
    """How many scans to make."""

    lesions: int
    images: int
    """The number of images of each lesion."""


@StepRequirements(memory_gb=1, loads=READERS)
def made_up_scans(counts: MadeUpScans, step_context: StepContext) -> Values:
    """Writes each lesion's mask and scans, which show a textured ball in textured tissue.

    The voxels must never change, since saved bundles store their answers to exactly these scans. They are computed
    with integers alone, so every library and processor gives the same values.
    """
    import SimpleITK as sitk

    def write(voxels: np.ndarray, name: str) -> None:
        volume = sitk.GetImageFromArray(voxels)
        volume.SetSpacing([SPACING_MM] * 3)
        sitk.WriteImage(volume, step_context.out / name)

    z, y, x = np.indices(SHAPE)
    for lesion in range(counts.lesions):
        radius = 4 + 2 * lesion
        ball = (z - 8) ** 2 + (y - 22) ** 2 + (x - 25) ** 2 <= radius**2
        write(ball.astype(np.uint8), MASK_FILE.format(lesion=lesion))
        for image in range(counts.images):
            texture = (x * x + 3 * y * y + 5 * z * z + (1 + lesion + image) * x * y) % 41
            contrast = 45 - 30 * image
            voxels = 70 + texture + contrast * ball
            write(voxels.astype(np.int16), SCAN_FILE.format(lesion=lesion, image=image))
    return Values()
