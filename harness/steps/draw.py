"""Pictures of a lesion: for the contact sheet, and to explain a prediction."""

from typing import Any

from harness.contract.storage import load_mask
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.steps.align import LesionMask, RegisteredImage

THUMBNAIL = "outline.jpg"
PICTURE = "picture.png"

_JPEG_QUALITY = 85


class Thumbnail(Values):
    """An image and the lesion to outline on it."""

    image: RegisteredImage
    is_ct: bool
    lesion: LesionMask


class Explanation(Values):
    """An image and what a model made of it."""

    image: RegisteredImage
    is_ct: bool
    masks: dict[str, File]
    """By the name under which the picture shows them."""
    explanation: dict[str, Any]
    """The `explanation` of the model's prediction."""
    title: str


@StepRequirements(loads=("harness.imaging.inspection.pictures",))
def draw_outline(given: Thumbnail, work: StepContext) -> Values:
    """Writes the `THUMBNAIL`. Only the slices that it shows are read."""
    import SimpleITK as sitk

    from harness.imaging.inspection.pictures import outline_picture, slices_shown

    mask = given.lesion.load()
    image = given.image.load(as_stored=True, slices=slices_shown(mask))
    picture = outline_picture(image, mask, given.is_ct)
    sitk.WriteImage(picture, work.out / THUMBNAIL, compressionLevel=_JPEG_QUALITY)
    return Values()


@StepRequirements()
def draw_explanation(given: Explanation, work: StepContext) -> Values:
    """Writes the `PICTURE`."""
    from harness.imaging.inspection.pictures import save_explanation

    masks = {name: load_mask(file.path) for name, file in given.masks.items()}
    save_explanation(given.image.load(), masks, given.explanation, given.title, given.is_ct, work.out / PICTURE)
    return Values()
