"""Says how long a run is likely to take, before it starts."""

from collections.abc import Sequence

from harness.cohort.splits import Split
from harness.events import inform, warn
from harness.execution.workspace import Workspace
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running.entry_run import EntryRun
from harness.wording import duration

WORTH_SAYING_S = 60
LONGEST_UNASKED_S = 24 * 3600


def announce(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    pending = [run for run in runs if _fit_seconds(run)]
    if not pending:
        inform("Nothing to train: every fold is in the cache.")
        return
    fits = [seconds for run in pending for seconds in _fit_seconds(run)]
    total = _on_these_cores(fits, workspace)
    if workspace.options.slurm:
        if sum(fits) >= WORTH_SAYING_S:
            inform(
                f"Training is likely to take about {duration(sum(fits))} of processor time, shared among Slurm jobs."
            )
    elif any(run.plan.uses_gpu for run in pending):
        inform("The time that training takes on this GPU will be estimated from each entry's first steps.")
    elif total >= WORTH_SAYING_S:
        inform(
            f"Training is likely to take about {duration(total)} on these processor cores; each entry's first steps "
            "will give a better estimate. Preparing the images comes first, and shows its own time left."
        )
    slow = [run.name for run in pending if run.plan.recipe.budget == "paper" and run.plan.manifest.gpu]
    if slow and not workspace.has_gpu:
        lack = "asked for (--gpus)" if workspace.options.slurm else "found"
        warn(
            f"No GPU was {lack}, and the paper budget trains {', '.join(slow)} at full size on the processor. "
            "For smaller versions, stop with Ctrl-C and add --budget quick.",
        )


def too_long(recipe: Recipe, staged: StagedCohort, splits: Sequence[Split]) -> str | None:
    """Why an entry that the user did not name is skipped. There is no estimate for a GPU or a cluster."""
    workspace, patients, name = staged.workspace, staged.cohort.patients, recipe.entry.name
    fits = [_seconds_a_lesion(recipe) * sum(len(patients[p]) for p in split.train) for split in splits]
    seconds = _on_these_cores(fits, workspace)
    if seconds <= LONGEST_UNASKED_S or workspace.options.slurm or (recipe.manifest.gpu and workspace.has_gpu):
        return None
    smaller = f"; `run {name} --budget quick` is a smaller version" * (recipe.budget == "paper")
    return f"it would take about {duration(seconds)} on these processor cores, so it runs only if you name it{smaller}"


def _on_these_cores(fits: Sequence[float], workspace: Workspace) -> float:
    """Threads help far less than in proportion."""
    jobs, threads = workspace.capacity.share()
    return max(sum(fits) / jobs, max(fits)) / threads**0.5


def _seconds_a_lesion(recipe: Recipe) -> float:
    return recipe.manifest.cpu_seconds_per_lesion * recipe.manifest.fits_a_split


def _fit_seconds(run: EntryRun) -> list[float]:
    undone = (job for job in run.jobs if not job.task.done)
    return [_seconds_a_lesion(run.plan.recipe) * (len(run.plan.units) - len(job.held_out)) for job in undone]
