"""Pictures of a lesion: for the contact sheet, and to explain a prediction."""

from typing import Any

from harness.contract.storage import load_mask
from harness.execution.step import File, Needs, Values, Work
from harness.steps.align import LesionMask, RegisteredImage

THUMBNAIL, PICTURE = "outline.jpg", "picture.png"


class Thumbnail(Values):
    image: RegisteredImage
    is_ct: bool
    lesion: LesionMask


class Explanation(Values):
    image: RegisteredImage
    is_ct: bool
    masks: dict[str, File]
    said: dict[str, Any]
    title: str


@Needs(loads=("harness.imaging.inspection.pictures",))
def draw_outline(given: Thumbnail, work: Work) -> Values:
    import SimpleITK as sitk

    from harness.imaging.inspection.pictures import outline_picture, slices_shown

    mask = given.lesion.load()
    picture = outline_picture(given.image.load(as_stored=True, slices=slices_shown(mask)), mask, given.is_ct)
    sitk.WriteImage(picture, work.out / THUMBNAIL, compressionLevel=85)
    return Values()


@Needs()
def draw_explanation(given: Explanation, work: Work) -> Values:
    from harness.imaging.inspection.pictures import save_explanation

    masks = {name: load_mask(file.path) for name, file in given.masks.items()}
    save_explanation(given.image.load(), masks, given.said, given.title, given.is_ct, work.out / PICTURE)
    return Values()
