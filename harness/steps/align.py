"""Brings one image and one lesion's mask together: the image is registered, the mask put on its grid."""

from typing import TYPE_CHECKING

import numpy as np

from harness.execution.step import File, Needs, Values, Work

if TYPE_CHECKING:
    import SimpleITK as sitk

GRID, MASK = "grid.json", "mask.npz"
BLANK_FROM_VOXELS = 10
"""Fewer can have one value by chance."""


class Pair(Values):
    image: File
    mask: File
    reference: File | None = None
    """The image that the mask was drawn on, where that is another one."""


class Motion(Values):
    improved: bool
    shift_mm: float
    rotation_degrees: float
    gave_up: bool
    refinement_failed: bool


class Alignment(Values):
    """It also writes where the image lies (`GRID`), and the lesion on the image's voxels (`MASK`)."""

    motion: Motion | None
    median: float
    """Of the image inside the mask."""
    is_blank: bool
    touches_edge: bool


class Placed(Values):
    """An image as later steps get it: where `align` put it or, without a grid, where its header does."""

    image: File
    grid: File | None = None

    def load(self, *, as_stored: bool = False) -> "sitk.Image":
        from harness.imaging.staged import load_float_image, load_image

        return (load_image if as_stored else load_float_image)(self.image.path, self.grid.path if self.grid else None)


class Outline(Values):
    """A lesion on the voxels of an aligned image."""

    mask: File
    grid: File

    def load(self) -> "sitk.Image":
        from harness.imaging.staged import load_lesion

        return load_lesion(self.mask.path, self.grid.path)


@Needs()
def align(given: Pair, work: Work) -> Alignment:
    import SimpleITK as sitk

    from harness.imaging.geometry import mask_on_grid
    from harness.imaging.staged import save_alignment

    image, mask, motion = sitk.ReadImage(given.image.path), sitk.ReadImage(given.mask.path), None
    if given.reference:
        from harness.imaging.registration import register

        reference = sitk.ReadImage(given.reference.path)
        found = register(reference, mask_on_grid(mask, reference), image)
        image, motion = found.apply(image), Motion.model_validate(found, from_attributes=True)
    mask = mask_on_grid(mask, image)
    save_alignment(mask, work.out / GRID, work.out / MASK)
    inside = sitk.GetArrayViewFromImage(mask) > 0
    values = sitk.GetArrayViewFromImage(image)[inside]
    return Alignment(
        motion=motion,
        median=float(np.median(values)),
        is_blank=bool(values.size >= BLANK_FROM_VOXELS and values.min() == values.max()),
        touches_edge=any(inside.take([0, -1], axis).any() for axis in range(3)),
    )
