"""Brings one image and one lesion's mask together: the image is registered, the mask put on its grid."""

from typing import TYPE_CHECKING

import numpy as np

from harness.contract.storage import save_mask
from harness.execution.step import File, StepContext, StepRequirements, Values

if TYPE_CHECKING:
    import SimpleITK as sitk

MASK = "mask.npz"
BLANK_FROM_VOXELS = 10
"""A lesion with one single value counts as blank from this size on. Fewer voxels can have one value by chance."""

GridDescription = dict[str, list[float]]
"""Where a volume's voxels lie, as `harness.imaging.cached_volumes.grid_of` describes it."""


class ImageAndMask(Values):
    """An image and a mask that are to be aligned. Both are staged: read, checked and copied into the cache."""

    image: File
    mask: File
    reference: File | None = None
    """The image that the mask was drawn on, where that is another one."""


class MeasuredMotion(Values):
    """How far registration moved an image, and how well it went."""

    improved: bool
    shift_mm: float
    rotation_degrees: float
    gave_up: bool
    refinement_failed: bool


class Alignment(Values):
    """Where an image lies and what it shows inside the mask. The step also writes the `MASK` on the image's voxels."""

    grid: GridDescription
    motion: MeasuredMotion | None
    """None for an image that needed no registration."""
    median: float
    """The median of the image's values inside the mask."""
    is_blank: bool
    """Whether the image has one single value inside the mask."""
    touches_edge: bool


class RegisteredImage(Values):
    """An image for later steps. It lies on the `grid` that `align` found or, without one, where its header says."""

    image: File
    grid: GridDescription | None = None

    def load(self, *, as_stored: bool = False, slices: slice = slice(None)) -> "sitk.Image":
        """Loads the image as floats or, with `as_stored`, with the type of its file.

        Entries get floats, since the type that a file was stored in must not change a result.
        """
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


@StepRequirements(loads=("harness.imaging.cached_volumes",))
def align(image_and_mask: ImageAndMask, step_context: StepContext) -> Alignment:
    """Registers the image to its reference if it has one, and resamples the mask onto the image's voxels."""
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import grid_of, load_volume
    from harness.imaging.geometry import box_around, mask_on_grid

    image = load_volume(image_and_mask.image.path)
    mask = load_volume(image_and_mask.mask.path)
    motion = None
    if image_and_mask.reference:
        image, motion = _registered(image, load_volume(image_and_mask.reference.path), mask)
    mask = mask_on_grid(mask, image)
    is_inside = sitk.GetArrayViewFromImage(mask).view(bool)
    save_mask(is_inside, step_context.out / MASK)

    box = box_around(mask, 0)[::-1]  # NumPy's axes are (z, y, x).
    lesion_values = sitk.GetArrayViewFromImage(image)[box][is_inside[box]]
    has_one_value = lesion_values.size >= BLANK_FROM_VOXELS and lesion_values.min() == lesion_values.max()
    return Alignment(
        grid=grid_of(mask),
        motion=motion,
        median=float(np.median(lesion_values)),
        is_blank=bool(has_one_value),
        touches_edge=any(span.start == 0 or span.stop == size for span, size in zip(box, is_inside.shape, strict=True)),
    )


def _registered(
    image: "sitk.Image", reference: "sitk.Image", mask: "sitk.Image"
) -> tuple["sitk.Image", MeasuredMotion]:
    """Moves the image so that it matches the reference around the mask."""
    from harness.imaging.geometry import mask_on_grid
    from harness.imaging.registration import register

    registration = register(reference, mask_on_grid(mask, reference), image)
    return registration.apply(image), MeasuredMotion.model_validate(registration, from_attributes=True)
