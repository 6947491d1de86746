"""Says how long a run is likely to take, before it starts."""

from collections.abc import Sequence

from harness.cohort.splits import Split
from harness.events import inform, warn
from harness.execution.workspace import Workspace
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running.entry_run import EntryRun
from harness.wording import duration

SHORTEST_ANNOUNCED_S = 60
"""A shorter training time is not announced."""
LONGEST_UNASKED_S = 24 * 3600
"""An entry that would take longer runs only if the user names it."""
SPEED_UP_EXPONENT = 0.5
"""A job with n threads is taken to be `n ** SPEED_UP_EXPONENT` times as fast, so four threads halve its time."""


def announce_forecast(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    """Tells the user how long the fits that are not in the cache will take, and warns where a GPU is missing."""
    unfinished = [run for run in runs if _seconds_of_undone_fits(run)]
    if not unfinished:
        inform("Nothing to train: every fold is in the cache.")
        return
    _announce_training_time(unfinished, workspace)
    _warn_of_networks_without_gpu(unfinished, workspace)


def why_too_long(recipe: Recipe, staged: StagedCohort, splits: Sequence[Split]) -> str | None:
    """Gives the reason to skip an entry that the user did not name, or None if it may run.

    There is no estimate for a GPU or a cluster, so nothing is skipped there.
    """
    workspace = staged.workspace
    fit_seconds = []
    for split in splits:
        training_lesions = sum(len(staged.cohort.patients[patient]) for patient in split.train)
        fit_seconds.append(_seconds_per_lesion(recipe) * training_lesions)
    seconds = _wall_seconds(fit_seconds, workspace)
    if seconds <= LONGEST_UNASKED_S or workspace.options.slurm:
        return None
    if recipe.manifest.gpu and workspace.has_gpu:
        return None
    reason = f"it would take about {duration(seconds)} on these processor cores, so it runs only if you name it"
    if recipe.budget == "paper":
        reason += f"; `run {recipe.entry.name} --budget quick` is a smaller version"
    return reason


def _announce_training_time(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    fit_seconds = [seconds for run in runs for seconds in _seconds_of_undone_fits(run)]
    processor_seconds = sum(fit_seconds)
    wall_seconds = _wall_seconds(fit_seconds, workspace)
    if workspace.options.slurm:
        if processor_seconds >= SHORTEST_ANNOUNCED_S:
            total = duration(processor_seconds)
            inform(f"Training is likely to take about {total} of processor time, shared among Slurm jobs.")
    elif any(run.plan.uses_gpu for run in runs):
        inform("The time that training takes on this GPU will be estimated from each entry's first steps.")
    elif wall_seconds >= SHORTEST_ANNOUNCED_S:
        inform(
            f"Training is likely to take about {duration(wall_seconds)} on these processor cores; each entry's first "
            "steps will give a better estimate. Preparing the images comes first, and shows its own time left."
        )


def _warn_of_networks_without_gpu(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    full_size_networks = [run.name for run in runs if run.plan.recipe.budget == "paper" and run.plan.manifest.gpu]
    if not full_size_networks or workspace.has_gpu:
        return
    no_gpu = "No GPU was asked for (--gpus)" if workspace.options.slurm else "No GPU was found"
    warn(
        f"{no_gpu}, and the paper budget trains {', '.join(full_size_networks)} at full size on the processor. "
        "For smaller versions, stop with Ctrl-C and add --budget quick.",
    )


def _wall_seconds(fit_seconds: Sequence[float], workspace: Workspace) -> float:
    """How long these fits take on this machine, given the time that each of them needs on one core."""
    jobs_at_a_time, threads = workspace.capacity.jobs_and_threads()
    with_one_thread_each = max(sum(fit_seconds) / jobs_at_a_time, max(fit_seconds))
    return with_one_thread_each / threads**SPEED_UP_EXPONENT


def _seconds_per_lesion(recipe: Recipe) -> float:
    """The time on one core that each training lesion adds to a split, the fits of a search included."""
    return recipe.manifest.cpu_seconds_per_lesion * recipe.manifest.fits_per_split


def _seconds_of_undone_fits(run: EntryRun) -> list[float]:
    """Estimates the time on one core of each of the run's fits that is not yet in the cache."""
    training_sizes = [len(run.units) - len(job.held_out) for job in run.jobs if not job.task.done]
    return [_seconds_per_lesion(run.plan.recipe) * size for size in training_sizes]
