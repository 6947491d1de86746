"""A second mask of a lesion, on the image as the first mask placed it. So the outline is all that differs."""

from harness.contract.storage import save_mask
from harness.execution.step import File, Needs, Values, Work
from harness.steps.align import MASK, LesionMask


class SecondMask(Values):
    first: LesionMask
    drawn: File | None
    """By a second reader. Without it, the first mask is perturbed."""
    seed: int


class Agreement(Values):
    """It also writes `MASK`."""

    dice: float


@Needs()
def second_mask(given: SecondMask, work: Work) -> Agreement:
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import load_volume
    from harness.imaging.geometry import mask_on_grid
    from harness.imaging.perturbation import perturbed

    first = given.first.load()
    second = mask_on_grid(load_volume(given.drawn.path), first) if given.drawn else perturbed(first, given.seed)
    one, other = (sitk.GetArrayViewFromImage(mask) > 0 for mask in (first, second))
    save_mask(other, work.out / MASK)
    return Agreement(dice=2 * (one & other).sum() / (one.sum() + other.sum()))
