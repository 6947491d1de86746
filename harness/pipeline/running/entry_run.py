"""Takes entries through their tasks, from the samples to the predictions. One entry's failure stops no other."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from harness.cohort.checks.identifiers import private_values
from harness.cohort.model import Lesion
from harness.cohort.splits import Split
from harness.errors import EntryFailed
from harness.execution.dependencies import distributions
from harness.execution.group import Failure, Group, Workflow
from harness.execution.store import AnyTask, Task
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import Plan, SampleUnit, SplitJob
from harness.privacy import PrivateValues, public_reason
from harness.results.folder import LOG, entry_folder
from harness.results.predictions import PredictionRow
from harness.stats.metrics import mean_of_known, segmentation_metrics
from harness.steps.align import MASK
from harness.steps.fit import PREDICTED_MASK, Answer
from harness.steps.segmentation import MaskPair, Overlap, score_mask
from harness.wording import count

EXPLANATION_COLUMNS = ("patient", "lesion", "name", "value")
MOST_TABLE_ROWS_NAMED = 10
"""The message about missing radiomics lists at most this many rows of the table."""


class CostRank(NamedTuple):
    """Sorts entries from the cheapest to the most costly.

    The fields are compared in their order. The time to prepare samples has no estimate, so the kind of input is used
    as a rough measure of it. The name keeps the runs of one entry next to each other, so that they share a fork server.
    """

    trains_a_network: bool
    reads_images: bool
    extracts_radiomics: bool
    fit_seconds_per_lesion: float
    name: str


class EntryRun:
    """The run of one entry on some splits. The constructor plans the tasks, which may show that the entry cannot run.

    Call the methods that read results only after `workflow` has ended. Where a method takes `jobs`, pass some or all
    of `self.jobs`.
    """

    def __init__(self, plan: Plan, splits: Iterable[Split]) -> None:
        self.plan = plan
        self.name = plan.recipe.entry.name
        self.jobs = [plan.job(split) for split in splits]
        self.units = plan.units
        self.failure: str | None = None
        """Why the run failed. It may quote a patient's values, so it is only for the terminal and the private log."""
        self.public_failure = ""
        """Why the run failed, as the published results say it. It holds only the harness's own words."""
        self.failure_log: Path | None = None
        self.failure_details: str | bytes = ""
        """The content of the failed job's log, or else the reason.

        The log is read at once, since another entry with the same job would write to the same file.
        """

    def workflow(self) -> Workflow:
        """The stages of the entry's work. Where one fails, the rest are left out, and `failure` says why."""
        workspace = self.plan.workspace
        training_masks = [task for unit in self.units for task in unit.targets.values()]
        yield from workspace.required_stage("Joining masks", training_masks)
        yield from self._stage([extraction.group for extraction in self.plan.extractions])
        self._fail_if_radiomics_are_missing()
        if not self.failure:
            yield from self._stage([self._preparation()])
        if not self.failure:
            yield from self._stage([self.group(self.name, [job.task for job in self.jobs])])
        if not self.failure:
            yield from self._stage([workspace.group("Scoring predicted masks", self._mask_scores(self.jobs))])

    def run_or_raise(self) -> None:
        """Runs the entry, and raises EntryFailed if it fails. This suits the commands that are about one entry."""
        run_entries([self], self.plan.workspace)
        if self.failure:
            raise EntryFailed(self.name, self.failure, self.failure_log)

    def cost_rank(self) -> CostRank:
        manifest = self.plan.manifest
        return CostRank(
            trains_a_network=manifest.gpu,
            reads_images="images" in self.plan.inputs.given,
            extracts_radiomics=bool(self.plan.extractions),
            fit_seconds_per_lesion=manifest.cpu_seconds_per_lesion * manifest.fits_per_split,
            name=self.name,
        )

    def group(self, title: str, tasks: Iterable[AnyTask]) -> Group:
        """Gathers tasks that run the entry's own code, with its time limit and its need of a GPU."""
        manifest = self.plan.manifest
        time_limit_minutes = manifest.time_limit_minutes * manifest.fits_per_split
        gpu_memory_gb = manifest.gpu_memory_gb if self.plan.uses_gpu else 0
        return self.plan.workspace.group(title, tasks, self.plan.code, time_limit_minutes, gpu_memory_gb)

    @property
    def samples(self) -> list[AnyTask]:
        """The tasks that prepare its samples."""
        return [task for unit in self.units for task in unit.samples]

    @property
    def first_repeat_folds(self) -> list[SplitJob]:
        """The jobs of the first repeat's folds, without those that train on all development patients."""
        return [job for job in self.jobs if job.split.role == "fold" and job.split.repeat == 0]

    @cached_property
    def private_values(self) -> PrivateValues:
        """The cohort's values that must not appear in anything that is published."""
        return private_values(self.plan.staged.cohort)

    def predictions(self) -> list[PredictionRow]:
        """Gives the entry's rows of the table of predictions, in the order of the cohort's lesions."""
        rows_by_lesion: dict[Lesion, list[PredictionRow]] = {lesion: [] for lesion in self.plan.staged.cohort.lesions}
        for job in self.jobs:
            for unit, answer in answers([job]):
                for lesion in unit.lesions:
                    rows_by_lesion[lesion].append(prediction_row(self.name, job.split, lesion, answer.probability))
        return [row for rows in rows_by_lesion.values() for row in rows]

    def flag_counts(self, jobs: Sequence[SplitJob]) -> dict[str, int]:
        """Counts the patients under each flag that the entry raised: the mean over the repeats, rounded up.

        Private values are removed from the flags' texts. Flags whose texts then become equal are counted together.
        """
        repeats_and_patients: dict[str, set[tuple[int, str]]] = {}
        for job in jobs:
            for unit, answer in answers([job]):
                for flag in answer.flags:
                    repeats_and_patients.setdefault(flag, set()).add((job.split.repeat, unit.patient))

        publishable = set()
        for flag, occurrences in repeats_and_patients.items():
            patients = {patient for _repeat, patient in occurrences}
            public_flag = self.private_values.redact_remark(flag, len(patients))
            publishable |= {(public_flag, occurrence) for occurrence in occurrences}
        totals = Counter(public_flag for public_flag, _occurrence in publishable)
        repeats = len({job.split.repeat for job in jobs})
        return {flag: ceil(totals[flag] / repeats) for flag in sorted(totals)}

    def segmentation(self, jobs: Iterable[SplitJob]) -> dict[str, float | None] | None:
        """Scores the predicted masks, or returns None if there are none.

        Each metric is the mean over the held-out scans, against their true masks grown by `margin_mm`.
        """
        metrics_by_scan = [segmentation_metrics(**task.result.voxels) for task in self._mask_scores(jobs)]
        if not metrics_by_scan:
            return None
        means = {name: mean_of_known([metrics[name] for metrics in metrics_by_scan]) for name in metrics_by_scan[0]}
        return means | {"margin_mm": self.plan.manifest.training_mask_margin_mm}

    def versions(self) -> dict[str, str]:
        """Gives the versions of the libraries that the run's jobs really loaded.

        The entry's code may import further libraries, for inputs that this cohort lacks. Those are left out.
        """
        extraction_tasks = [task for extraction in self.plan.extractions for task in extraction.tasks.values()]
        tasks = [job.task for job in self.jobs] + self.samples + extraction_tasks
        loaded_modules = {module for task in tasks for module in task.receipt.modules}
        codes = self.plan.step_dependencies()
        imported_modules = {module for code in codes for module in code.imports}
        used_libraries = distributions(imported_modules & loaded_modules) | {"python"}
        all_versions = sorted(item for code in codes for item in code.libraries.items())
        return {library: version for library, version in all_versions if library in used_libraries}

    def _stage(self, groups: Sequence[Group]) -> Workflow:
        """Waits for these groups. The first of them that failed is the entry's failure."""
        failures = yield groups
        for group in groups:
            if failure := failures.get(group):
                self._fail(failure.reason, self._in_public_words(failure), failure.log)
                return

    def _preparation(self) -> Group:
        """The group that makes the samples. Entries without a `prepare` of their own share it."""
        title = "Preparing samples"
        if self.plan.preparing_code:
            return self.group(title, self.samples)
        return self.plan.workspace.group(title, self.samples)

    def _mask_scores(self, jobs: Iterable[SplitJob]) -> Iterator[Task[MaskPair, Overlap]]:
        """Gives a task for each held-out scan that has both a true and a predicted mask."""
        for job in jobs:
            for index, (unit, answer) in enumerate(answers([job])):
                if unit.targets and answer.has_mask:
                    first_image = self.plan.inputs.images[0]
                    true_mask = unit.targets[first_image].file(MASK)
                    predicted_mask = job.task.file(PREDICTED_MASK.format(index))
                    yield self.plan.workspace.task(score_mask, MaskPair(true=true_mask, predicted=predicted_mask))

    def _fail_if_radiomics_are_missing(self) -> None:
        """Fails the run if any lesion's radiomics could not be extracted.

        Dropping the patient is no option, since this entry's AUC could then not be compared with the other entries'.
        """
        lesions: set[Lesion] = set()
        causes: list[str] = []
        for extraction in self.plan.extractions:
            causes_by_lesion = extraction.pop_problems()
            lesions.update(causes_by_lesion)
            causes += causes_by_lesion.values()
        if self.failure or not lesions:
            return
        table_rows = sorted({lesion.row for lesion in lesions})
        named_rows = ", ".join(str(row) for row in table_rows[:MOST_TABLE_ROWS_NAMED])
        self._fail(
            reason=f"no radiomics for table row {named_rows} ({causes[0]})",
            public=f"no radiomics for {count(len(lesions), 'lesion')} (the cause is in {self._stored_log})",
        )

    def _fail(self, reason: str, public: str, log: Path | None = None) -> None:
        self.failure = reason
        self.public_failure = public
        self.failure_log = log
        self.failure_details = log.read_bytes() if log and log.exists() else f"{reason}\n"

    def _in_public_words(self, failure: Failure) -> str:
        """Gives a failure's reason in a form that may be published.

        An exception's own message is left out. A cause that the harness found, such as a time limit, stays as it is.
        """
        reason = public_reason(failure.reason)
        if reason == failure.reason:
            return reason
        step_name = failure.task.step.function.__name__
        return f"{reason} (in the {step_name} step; the message is in {self._stored_log})"

    @property
    def _stored_log(self) -> str:
        """Where a run's folder keeps the log of the entry's failure."""
        return f"{entry_folder(self.name)}/{LOG}"


def run_entries(runs: Sequence[EntryRun], workspace: Workspace) -> None:
    """Runs entries side by side, the cheap ones first. Each run's `failure` then says whether it failed."""
    cheapest_first = sorted(runs, key=EntryRun.cost_rank)
    workspace.run_workflows([run.workflow() for run in cheapest_first])


def answers(jobs: Iterable[SplitJob]) -> Iterator[tuple[SampleUnit, Answer]]:
    """Pairs each held-out unit of these finished jobs with the model's answer for it."""
    for job in jobs:
        yield from zip(job.held_out, job.result.answers, strict=True)


def prediction_row(row_name: str, split: Split, lesion: Lesion, probability: float) -> PredictionRow:
    """Makes a row of the table of predictions. A lesion without a label counts as negative there."""
    label = lesion.label or 0
    return PredictionRow(row_name, split.repeat, split.name, lesion.patient, lesion.name, label, probability)


def explanation_rows(unit: SampleUnit, answer: Answer) -> list[tuple[str, str, str, Any]]:
    """Gives an answer's explanation and flags as rows with the `EXPLANATION_COLUMNS`."""
    named_values = list(answer.explanation.items())
    named_values += [("flag", flag) for flag in answer.flags]
    rows = []
    for name, value in named_values:
        cell = value if isinstance(value, str | int | float) else json.dumps(value)
        rows.append((unit.patient, unit.name, name, cell))
    return rows
