"""Says how long a run is likely to take, before it starts."""

from collections.abc import Sequence

from harness.console import duration, say
from harness.pipeline.attempt import Attempt
from harness.pipeline.workbench import Workbench

WORTH_SAYING_S = 60


def announce(attempts: Sequence[Attempt], bench: Workbench) -> None:
    capacity = bench.scheduler.capacity
    pending = [attempt for attempt in attempts if attempt.untrained_folds]
    if not pending:
        say("Nothing to train: every fold is in the cache.")
        return
    fits = [seconds for attempt in pending for seconds in _fit_seconds(attempt)]
    # Threads help far less than in proportion.
    total = max(sum(fits) / capacity.jobs, max(fits)) / capacity.threads**0.5
    if bench.venue.placement.slurm:
        if sum(fits) >= WORTH_SAYING_S:
            say(f"Training is likely to take about {duration(sum(fits))} of processor time, shared among Slurm jobs.")
    elif total >= WORTH_SAYING_S:
        faster = ", and much less on this GPU" if any(attempt.plan.uses_gpu for attempt in pending) else ""
        say(
            f"Training is likely to take about {duration(total)} on these processor cores{faster}. "
            "Preparing the images comes first, and shows its own time left."
        )
    slow = [a.plan.entry.name for a in pending if a.plan.budget == "paper" and a.plan.manifest.gpu]
    if slow and not bench.has_gpu:
        lack = "asked for (--gpus)" if bench.venue.placement.slurm else "found"
        say(
            f"No GPU was {lack}, and the paper budget trains {', '.join(slow)} at full size on the processor. "
            "For smaller versions, stop with Ctrl-C and add --budget quick.",
            "bold yellow",
        )


def _fit_seconds(attempt: Attempt) -> list[float]:
    plan = attempt.plan
    return [plan.manifest.cpu_seconds_per_lesion * (len(plan.units) - len(f.held_out)) for f in attempt.untrained_folds]
