"""For an entry that segments: the mask that it should find, and how close it came."""

import numpy as np

from harness.contract.storage import load_mask, save_mask
from harness.execution.step import File, Needs, Values, Work
from harness.stats.metrics import confusion
from harness.steps.align import MASK, LesionMask


class Lesions(Values):
    """Of one scan."""

    outlines: list[LesionMask]
    margin_mm: float


class MaskPair(Values):
    true: File
    predicted: File


class Overlap(Values):
    voxels: dict[str, int]


@Needs()
def join_masks(given: Lesions, work: Work) -> Values:
    """Writes `MASK`: the lesions, joined and grown."""
    import SimpleITK as sitk

    from harness.imaging.geometry import grow, image_like

    joined = np.any([load_mask(outline.mask.path) for outline in given.outlines], axis=0)
    grown = grow(image_like(joined.astype(np.uint8), given.outlines[0].load()), given.margin_mm)
    save_mask(np.asarray(sitk.GetArrayViewFromImage(grown), dtype=bool), work.out / MASK)
    return Values()


@Needs(memory_gb=1)
def score_mask(given: MaskPair, work: Work) -> Overlap:
    """A step of its own, since the predicting job never has the true mask."""
    truth, predicted = load_mask(given.true.path), load_mask(given.predicted.path)
    if truth.shape != predicted.shape:
        raise ValueError(f"a predicted mask has the shape {predicted.shape}, its image {truth.shape}")
    return Overlap(voxels=confusion(truth, predicted))
