"""A second mask of a lesion. It shares the alignment of the first mask, so that the outline is all that differs."""

from harness.contract.storage import save_mask
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.steps.align import MASK, LesionMask


class SecondMask(Values):
    """A lesion's first mask, and where its second one comes from."""

    first: LesionMask
    drawn: File | None
    """A second reader's staged mask. Without it, the first mask is perturbed."""
    seed: int
    """The seed of the random perturbation."""


class Agreement(Values):
    """How well the two masks overlap. The step also writes the second one as `MASK`."""

    dice: float


@StepRequirements()
def second_mask(request: SecondMask, step_context: StepContext) -> Agreement:
    """Puts a second reader's mask on the voxels of the first mask, or makes a perturbed copy of the first."""
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import load_volume
    from harness.imaging.geometry import mask_on_grid
    from harness.imaging.perturbation import perturbed

    first = request.first.load()
    second = mask_on_grid(load_volume(request.drawn.path), first) if request.drawn else perturbed(first, request.seed)
    in_first = sitk.GetArrayViewFromImage(first) > 0
    in_second = sitk.GetArrayViewFromImage(second) > 0
    save_mask(in_second, step_context.out / MASK)
    shared_voxels = (in_first & in_second).sum()
    return Agreement(dice=2 * shared_voxels / (in_first.sum() + in_second.sum()))
