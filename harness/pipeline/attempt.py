"""Carries several entries through their tasks together; one that fails drops out alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import EntryFailed
from harness.execution.code import distributions
from harness.execution.group import Group
from harness.execution.local import LocalBackend
from harness.execution.store import Task
from harness.pipeline.answers import is_well_formed
from harness.pipeline.plan import Fold, Plan
from harness.pipeline.workbench import Workbench


@dataclass(eq=False)
class Attempt:
    plan: Plan
    folds: Sequence[Fold]
    time_limit_minutes: float | None = None
    failure: str | None = None
    failure_log: Path | None = None
    scores: dict[str, Task] = field(default_factory=dict)
    """Of predicted masks, by fold name."""

    @property
    def untrained_folds(self) -> list[Fold]:
        return [fold for fold in self.folds if not fold.task.done]

    def group(self, title: str, tasks: Sequence[Task], *, fits: bool = False) -> Group:
        limit_s = 60 * (self.time_limit_minutes or self.plan.manifest.time_limit_minutes)
        return Group(title, tasks, self.plan.backend, limit_s, job_a_task=fits, gpu=fits and self.plan.uses_gpu)

    def versions(self) -> dict[str, str]:
        """Of the libraries that its jobs loaded. Its code may name more, for inputs that this cohort lacks."""
        tasks = [fold.task for fold in self.folds] + [unit.sample for unit in self.plan.units]
        tasks += [task for extraction in self.plan.extractions for task in extraction.tasks.values()]
        loaded, steps = {name for task in tasks for name in task.result()["modules"]}, self.plan.step_codes()
        used = distributions({name for step in steps for name in step.imports & loaded}) | {"python"}
        return dict(sorted(item for step in steps for item in step.libraries.items() if item[0] in used))

    def finish_alone(self) -> None:
        """For the commands about one entry, which have nothing to report if it fails."""
        carry_out([self], self.plan.bench)
        if self.failure:
            raise EntryFailed(self.plan.entry.name, self.failure, self.failure_log)


def carry_out(attempts: Sequence[Attempt], bench: Workbench) -> None:
    bench.run_here("Aligning images and masks", (t for a in attempts for t in a.plan.alignments.values()))
    bench.run_here("Joining masks", (u.target for a in attempts for u in a.plan.units if u.target))
    _phase(bench, attempts, lambda a: [extraction.group for extraction in a.plan.extractions])
    _fail_on_unmeasurable_lesions(attempts)
    _phase(bench, attempts, lambda a: [a.group("Preparing samples", [unit.sample for unit in a.plan.units])])
    _fail_on_malformed(attempts, lambda a: (unit.sample for unit in a.plan.units))
    # The longest first, so that short jobs fill the gaps at the end.
    by_cost = sorted(attempts, key=lambda a: -a.plan.manifest.cpu_seconds_per_lesion)
    _phase(bench, by_cost, lambda a: [a.group(a.plan.entry.name, [f.task for f in a.folds], fits=True)])
    _fail_on_malformed(attempts, lambda a: (fold.task for fold in a.folds))
    _phase(bench, attempts, _scoring)


def _phase(bench: Workbench, attempts: Sequence[Attempt], groups_of: Callable[[Attempt], list[Group]]) -> None:
    groups = {attempt: groups_of(attempt) for attempt in attempts if not attempt.failure}
    failures = bench.scheduler.run(list(dict.fromkeys(group for own in groups.values() for group in own)))
    for attempt, own in groups.items():
        if failure := next((failures[group] for group in own if group in failures), None):
            attempt.failure, attempt.failure_log = failure.reason, failure.log


def _fail_on_malformed(attempts: Sequence[Attempt], tasks_of: Callable[[Attempt], Iterable[Task]]) -> None:
    for attempt in attempts:
        if not (attempt.failure or all(map(is_well_formed, tasks_of(attempt)))):
            attempt.failure = "a job's output is incomplete or malformed; an entry must not write there itself"


def _fail_on_unmeasurable_lesions(attempts: Sequence[Attempt]) -> None:
    """No patient is dropped for one entry alone: its AUC would no longer compare with the others."""
    extractions = dict.fromkeys(extraction for attempt in attempts for extraction in attempt.plan.extractions)
    problems = {extraction: extraction.take_problems() for extraction in extractions}
    for attempt in attempts:
        found = [item for extraction in attempt.plan.extractions for item in problems[extraction].items()]
        if found and not attempt.failure:
            rows = ", ".join(map(str, sorted({lesion.row for lesion, _ in found})[:10]))
            attempt.failure = f"no radiomics for table row {rows} ({found[0][1]})"


def _scoring(attempt: Attempt) -> list[Group]:
    for fold in attempt.folds:
        predictions = fold.task.result()["predictions"]
        files = {}
        for index, (unit, prediction) in enumerate(zip(fold.held_out, predictions, strict=True)):
            if unit.target and prediction["has_mask"]:
                files[f"true/{index}"] = unit.target.output("mask.npz")
                files[f"predicted/{index}"] = fold.task.output(f"mask-{index}.npz")
        if files:
            attempt.scores[fold.name] = attempt.plan.bench.task("score", {}, files)
    return [Group("Scoring predicted masks", list(attempt.scores.values()), LocalBackend())]
