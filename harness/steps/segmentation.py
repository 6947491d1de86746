"""For an entry that segments: the mask that it should find, and how close it came."""

import numpy as np

from harness.contract.storage import load_mask, save_mask
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.stats.metrics import confusion
from harness.steps.align import MASK, LesionMask


class MasksToJoin(Values):
    """The lesions of one scan, and the margin by which to grow them."""

    outlines: list[LesionMask]
    margin_mm: float


class MaskPair(Values):
    """A scan's true mask, and the one that a model predicted."""

    true: File
    predicted: File


class Overlap(Values):
    """How a predicted mask compares with the true one."""

    voxels: dict[str, int]
    """The numbers of true and false positives and negatives, as `tp`, `fp`, `tn` and `fn`."""


@StepRequirements()
def join_masks(lesions: MasksToJoin, step_context: StepContext) -> Values:
    """Joins a scan's lesions into one mask, grows it by the margin, and writes it as `MASK`."""
    import SimpleITK as sitk

    from harness.imaging.geometry import grow, image_like

    joined = np.any([load_mask(outline.mask.path) for outline in lesions.outlines], axis=0)
    joined_mask = image_like(joined.astype(np.uint8), lesions.outlines[0].load())
    grown = grow(joined_mask, lesions.margin_mm)
    save_mask(np.asarray(sitk.GetArrayViewFromImage(grown), dtype=bool), step_context.out / MASK)
    return Values()


@StepRequirements(memory_gb=1)
def score_mask(masks: MaskPair, step_context: StepContext) -> Overlap:
    """Compares the two masks. This is a step of its own, since the job that predicts never has the true mask."""
    truth = load_mask(masks.true.path)
    predicted = load_mask(masks.predicted.path)
    if truth.shape != predicted.shape:
        raise ValueError(f"a predicted mask has the shape {predicted.shape}, its image {truth.shape}")
    return Overlap(voxels=confusion(truth, predicted))
