"""Carries several entries through their tasks together; one that fails drops out alone."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from harness.cohort.checks.identifiers import private_values
from harness.cohort.splits import Split
from harness.errors import EntryFailed
from harness.execution.code import distributions
from harness.execution.group import Failure, Group
from harness.execution.store import Task
from harness.execution.workspace import Workspace
from harness.files import FileContent
from harness.pipeline.planning.plan import Plan, SplitJob, Unit
from harness.privacy import PrivateValues, public_reason
from harness.results.folder import LOG, entry_folder
from harness.results.predictions import PredictionRow
from harness.stats.metrics import mean_of_known, segmentation_metrics
from harness.steps.align import MASK
from harness.steps.fit import PREDICTED_MASK, Answer
from harness.steps.segmentation import MaskPair, Overlap, score_mask
from harness.wording import count

EXPLANATION_COLUMNS = ("patient", "lesion", "name", "value")


class EntryRun:
    """One entry on some splits. Where a method takes `jobs`, they are some of its own."""

    def __init__(self, plan: Plan, splits: Iterable[Split]) -> None:
        self.plan, self.name, self.jobs = plan, plan.recipe.entry.name, [plan.job(split) for split in splits]
        self.failure: str | None = None
        """The whole reason, which may quote a patient's values. It is for the terminal and the private log."""
        self.failure_log: Path | None = None
        self._public_failure = ""
        self.units = plan.units  # Planning them may show that the entry cannot run.

    def finish_alone(self) -> None:
        """For the commands about one entry, which have nothing to report if it fails."""
        run_entries([self], self.plan.workspace)
        if self.failure:
            raise EntryFailed(self.name, self.failure, self.failure_log)

    @property
    def log_name(self) -> str:
        """Where a run's folder keeps the log of its failure."""
        return f"{entry_folder(self.name)}/{LOG}"

    def fail(self, reason: str, public: str, log: Path | None = None) -> None:
        """`public` holds only the harness's own words."""
        self.failure = reason
        self.failure_log = log
        self._public_failure = public

    def published_failure(self) -> tuple[str, dict[str, FileContent]]:
        """The reason for the results, and the private files that say more."""
        log: FileContent = f"{self.failure}\n"
        if self.failure_log and self.failure_log.exists():
            log = self.failure_log
        return self._public_failure, {LOG: log}

    @cached_property
    def private(self) -> PrivateValues:
        return private_values(self.plan.staged.cohort)

    def group(self, title: str, tasks: Iterable[Task[Any, Any]]) -> Group:
        plan, gpu_gb = self.plan, self.plan.manifest.gpu_memory_gb * self.plan.uses_gpu
        minutes = plan.manifest.time_limit_minutes * plan.manifest.fits_a_split
        return plan.workspace.group(title, tasks, plan.code, minutes, gpu_gb)

    @property
    def samples(self) -> list[Task[Any, Any]]:
        return [task for unit in self.units for task in unit.samples]

    def preparation(self) -> Group:
        """Entries without a `prepare` share theirs."""
        group = self.group if self.plan.preparing_code else self.plan.workspace.group
        return group("Preparing samples", self.samples)

    def predictions(self) -> list[PredictionRow]:
        """Its part of the long table, in the cohort's order."""
        position = {lesion: i for i, lesion in enumerate(self.plan.staged.cohort.lesions)}
        found = [(o, job.split, a.probability) for job in self.jobs for unit, a in answers([job]) for o in unit.lesions]
        found.sort(key=lambda item: position[item[0]])
        return [PredictionRow(self.name, s.repeat, s.name, o.patient, o.name, o.label or 0, p) for o, s, p in found]

    def flag_counts(self, jobs: Sequence[SplitJob]) -> dict[str, int]:
        """The patients under each flag, in words that may be published: the mean over repeats, rounded up."""
        said = ((job.split.repeat, unit, answer) for job in jobs for unit, answer in answers([job]))
        flagged = {(flag, (repeat, unit.patient)) for repeat, unit, answer in said for flag in answer.flags}
        patients = Counter(flag for flag, _ in {(flag, patient) for flag, (_, patient) in flagged})
        public = {flag: self.private.hidden_remark(flag, number) for flag, number in patients.items()}
        times = Counter(flag for flag, _ in sorted({(public[flag], who) for flag, who in flagged}))
        return {flag: ceil(number / len({job.split.repeat for job in jobs})) for flag, number in times.items()}

    def recorded_numbers(self, records: Sequence[Mapping[str, Any]]) -> dict[str, list[int | float | None]]:
        """Of each fold's records, the numbers that may be published, by name."""
        numbers: dict[str, list[int | float | None]] = {}
        for fold, recorded in enumerate(records):
            for name, value in recorded.items():
                if isinstance(value, int | float) and self._may_publish(name, value):
                    numbers.setdefault(name, [None] * len(records))[fold] = value
        return dict(sorted(numbers.items()))

    def _may_publish(self, name: str, number: float) -> bool:
        is_private_name = self.private.hidden(name) != name or self.private.names_an_identifier(name)
        return not (is_private_name or self.private.is_one_patients(number))

    def mask_scores(self, jobs: Iterable[SplitJob]) -> Iterator[Task[MaskPair, Overlap]]:
        for job in jobs:
            for index, (unit, answer) in enumerate(answers([job])):
                if unit.targets and answer.has_mask:
                    true = unit.targets[self.plan.inputs.images[0]].file(MASK)
                    pair = MaskPair(true=true, predicted=job.task.file(PREDICTED_MASK.format(index)))
                    yield self.plan.workspace.task(score_mask, pair)

    def segmentation(self, jobs: Iterable[SplitJob]) -> dict[str, float | None] | None:
        """Each metric is the mean over held-out scans, against their masks grown by `margin_mm`."""
        if not (scans := [segmentation_metrics(**task.result.voxels) for task in self.mask_scores(jobs)]):
            return None
        means = {name: mean_of_known([scan[name] for scan in scans]) for name in scans[0]}
        return means | {"margin_mm": self.plan.manifest.training_mask_margin_mm}

    def versions(self) -> dict[str, str]:
        """Of the libraries that its jobs loaded. Its code may name more, for inputs that this cohort lacks."""
        tasks = [job.task for job in self.jobs] + self.samples
        tasks += [task for extraction in self.plan.extractions for task in extraction.tasks.values()]
        loaded, codes = {name for task in tasks for name in task.receipt.modules}, self.plan.step_codes()
        used = distributions({name for code in codes for name in code.imports & loaded}) | {"python"}
        return dict(sorted(item for code in codes for item in code.libraries.items() if item[0] in used))


def answers(jobs: Iterable[SplitJob]) -> Iterator[tuple[Unit, Answer]]:
    return (pair for job in jobs for pair in zip(job.held_out, job.result.answers, strict=True))


def explanation_rows(unit: Unit, answer: Answer) -> list[tuple[str, str, str, Any]]:
    said = [*answer.explanation.items(), *(("flag", flag) for flag in answer.flags)]
    return [(unit.patient, unit.name, k, v if isinstance(v, str | int | float) else json.dumps(v)) for k, v in said]


def _in_public_words(failure: Failure, log: str) -> str:
    """A cause that the harness found, such as a time limit, stands as it is."""
    reason = public_reason(failure.reason)
    if reason == failure.reason:
        return reason
    return f"{reason} (in the {failure.task.step.function.__name__} step; the message is in {log})"


def run_entries(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    def phase(groups_of: Callable[[EntryRun], list[Group]]) -> None:
        # The longest first, so that short jobs fill the gaps at the end. An entry's cohorts stay together, and so
        # share a fork server.
        by_cost = sorted(runs, key=lambda run: (-run.plan.manifest.cpu_seconds_per_lesion, run.name))
        groups = {run: groups_of(run) for run in by_cost if not run.failure}
        failures = workspace.run([group for own in groups.values() for group in own])
        for run, own in groups.items():
            if failure := next((failures[group] for group in own if group in failures), None):
                run.fail(failure.reason, _in_public_words(failure, run.log_name), failure.log)

    workspace.require("Joining masks", (own for run in runs for unit in run.units for own in unit.targets.values()))
    phase(lambda run: [extraction.group for extraction in run.plan.extractions])
    # No patient is dropped for one entry alone: its AUC would no longer compare with the others.
    for run in runs:
        found = [item for extraction in run.plan.extractions for item in extraction.take_problems().items()]
        if found and not run.failure:
            rows = ", ".join(map(str, sorted({lesion.row for lesion, _ in found})[:10]))
            lesions = count(len({lesion for lesion, _ in found}), "lesion")
            public = f"no radiomics for {lesions} (the cause is in {run.log_name})"
            run.fail(f"no radiomics for table row {rows} ({found[0][1]})", public)
    phase(lambda run: [run.preparation()])
    phase(lambda run: [run.group(run.name, (job.task for job in run.jobs))])
    phase(lambda run: [workspace.group("Scoring predicted masks", run.mask_scores(run.jobs))])
