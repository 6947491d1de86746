"""Brings one image and one lesion's mask together: the image is registered, the mask put on its grid."""

from typing import TYPE_CHECKING

import numpy as np

from harness.contract.storage import save_mask
from harness.execution.step import File, Needs, Values, Work

if TYPE_CHECKING:
    import SimpleITK as sitk

MASK = "mask.npz"
BLANK_FROM_VOXELS = 10
"""Fewer can have one value by chance."""
GridDescription = dict[str, list[float]]


class ImageAndMask(Values):
    image: File
    mask: File
    reference: File | None = None
    """The image that the mask was drawn on, where that is another one."""


class MeasuredMotion(Values):
    improved: bool
    shift_mm: float
    rotation_degrees: float
    gave_up: bool
    refinement_failed: bool


class Alignment(Values):
    """It also writes the lesion on the image's voxels (`MASK`)."""

    grid: GridDescription
    """Where the image lies."""
    motion: MeasuredMotion | None
    median: float
    """Of the image inside the mask."""
    is_blank: bool
    touches_edge: bool


class RegisteredImage(Values):
    """An image as later steps get it: where `align` put it or, without a grid, where its header does."""

    image: File
    grid: GridDescription | None = None

    def load(self, *, as_stored: bool = False, slices: slice = slice(None)) -> "sitk.Image":
        """Entries get floats, since the type that a file was stored in must not change a result."""
        import SimpleITK as sitk

        from harness.imaging.cached_volumes import load_volume

        image = load_volume(self.image.path, self.grid, slices)
        return image if as_stored else sitk.Cast(image, sitk.sitkFloat32)


class LesionMask(Values):
    """A lesion on the voxels of an aligned image."""

    mask: File
    grid: GridDescription

    def load(self) -> "sitk.Image":
        from harness.imaging.cached_volumes import load_lesion

        return load_lesion(self.mask.path, self.grid)


@Needs(loads=("harness.imaging.cached_volumes",))
def align(given: ImageAndMask, work: Work) -> Alignment:
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import grid_of, load_volume
    from harness.imaging.geometry import box_around, mask_on_grid

    image, mask, motion = load_volume(given.image.path), load_volume(given.mask.path), None
    if given.reference:
        from harness.imaging.registration import register

        reference = load_volume(given.reference.path)
        found = register(reference, mask_on_grid(mask, reference), image)
        image, motion = found.apply(image), MeasuredMotion.model_validate(found, from_attributes=True)
    mask = mask_on_grid(mask, image)
    inside, box = sitk.GetArrayViewFromImage(mask).view(bool), box_around(mask, 0)[::-1]
    save_mask(inside, work.out / MASK)
    values = sitk.GetArrayViewFromImage(image)[box][inside[box]]
    return Alignment(
        grid=grid_of(mask),
        motion=motion,
        median=float(np.median(values)),
        is_blank=bool(values.size >= BLANK_FROM_VOXELS and values.min() == values.max()),
        touches_edge=any(own.start == 0 or own.stop == size for own, size in zip(box, inside.shape, strict=True)),
    )
