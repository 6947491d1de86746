"""Which inputs mattered: what a model says when one input at a time is replaced by its typical value."""

from collections.abc import Sequence

import numpy as np

from harness.events import warn
from harness.execution.store import Task
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import SplitJob
from harness.pipeline.running.entry_run import EntryRun
from harness.results.records import Importance
from harness.stats.delong import placements
from harness.stats.metrics import highest_by_patient, log_odds
from harness.steps.explain import FittedModel, Replaced, StoredModel, explain_fold, explain_stored
from harness.steps.fit import WEIGHTS
from harness.steps.typical import Typical


def measure(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    """An entry that cannot take a changed sample keeps its row, and is only left out of this table."""
    groups = {run: run.group("Testing which inputs matter", _fold_tasks(run).values()) for run in runs}
    failures = workspace.run(list(groups.values()))
    for run in (run for run in runs if groups[run] in failures):
        warn(f"The importance of {run.name}'s inputs could not be measured (log: {failures[groups[run]].log})")


def held_out_importance(run: EntryRun) -> list[Importance]:
    """Over the folds of the first repeat, the most important first. Empty unless it has been measured."""
    tasks, found = _fold_tasks(run), dict[str, list[tuple[float, float]]]()
    for index, task in tasks.items() if all(task.done for task in tasks.values()) else ():
        job, replaced = run.jobs[index], task.result.probabilities
        lesions = np.array([[unit.label for unit in job.held_out], _probabilities(job), *replaced.values()])
        labels, whole, *others = highest_by_patient([unit.patient for unit in job.held_out], lesions)
        for name, own in zip(replaced, others, strict=True):
            loss = placements(labels, whole).auc - placements(labels, own).auc
            found.setdefault(name, []).append((np.abs(own - whole).mean(), loss))
    ranked = sorted(found, key=lambda name: -sum(change for change, _ in found[name]))
    return [Importance(name, len(found[name]), *np.mean(found[name], axis=0).tolist()) for name in ranked]


def contributions(run: EntryRun, typical: Typical | None) -> list[dict[str, float]]:
    """For each lesion of a frozen model's run: the log odds that each input adds, against its typical value."""
    (job,), plan = run.jobs, run.plan
    if not _has_columns(run):
        return [{} for _ in job.held_out]
    given = StoredModel(**dict(job.task.given), clinical=list(plan.inputs.clinical), typical=typical)
    task = plan.workspace.task(explain_stored, given, plan.code)
    failed = plan.workspace.run([run.group("Explaining", [task])])
    if not (replaced := {} if failed else task.result.probabilities) and typical is None:
        warn("This bundle is too old to give each input's contribution; train it again for that.")
    for failure in failed.values():
        warn(f"The inputs' contributions could not be computed (log: {failure.log})")
    said = np.array([_probabilities(job), *replaced.values()])
    whole, *others = log_odds(said)
    return [
        {name: float(whole[i] - own[i]) for name, own in zip(replaced, others, strict=True)} for i in range(len(whole))
    ]


def _has_columns(run: EntryRun) -> bool:
    return bool(run.plan.inputs.given & {"radiomics", "clinical"}) and not run.plan.manifest.gpu


def _probabilities(job: SplitJob) -> list[float]:
    return [answer.probability for answer in job.result.answers]


def _fold_tasks(run: EntryRun) -> dict[int, Task[FittedModel, Replaced]]:
    """By the job's position."""
    tasks = {}
    for index, job in enumerate(run.jobs if _has_columns(run) and not run.failure else ()):
        if job.split.role == "fold" and not job.split.repeat:
            said = job.task.result.records.get("selected_features")
            selected = [*map(str, said)] if isinstance(said, list) else None
            given = FittedModel(**dict(job.as_fitted), weights=job.task.file(WEIGHTS), selected=selected)
            tasks[index] = run.plan.workspace.task(explain_fold, given, run.plan.code)
    return tasks
