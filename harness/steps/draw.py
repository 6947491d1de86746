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
    """An image, and the masks and explanation of a prediction on it."""

    image: RegisteredImage
    is_ct: bool
    masks: dict[str, File]
    """The masks' files, by the name that the picture shows for each."""
    explanation: dict[str, Any]
    """The `explanation` of the model's prediction."""
    title: str


@StepRequirements(loads=("harness.imaging.inspection.pictures",))
def draw_outline(thumbnail: Thumbnail, step_context: StepContext) -> Values:
    """Writes the `THUMBNAIL`. Only the slices that it shows are read."""
    import SimpleITK as sitk

    from harness.imaging.inspection.pictures import outline_picture, slices_shown

    mask = thumbnail.lesion.load()
    image = thumbnail.image.load(as_stored=True, slices=slices_shown(mask))
    picture = outline_picture(image, mask, thumbnail.is_ct)
    sitk.WriteImage(picture, step_context.out / THUMBNAIL, compressionLevel=_JPEG_QUALITY)
    return Values()


@StepRequirements()
def draw_explanation(picture: Explanation, step_context: StepContext) -> Values:
    """Draws the masks and the explanation over the image, and writes that as `PICTURE`."""
    from harness.imaging.inspection.pictures import save_explanation

    masks = {name: load_mask(file.path) for name, file in picture.masks.items()}
    save_explanation(
        picture.image.load(), masks, picture.explanation, picture.title, picture.is_ct, step_context.out / PICTURE
    )
    return Values()
