"""The cohort that a study runs on, with the features and folds that a run of its entry would have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.cohort.splits import Split, assign_folds
from harness.contract.manifest import Budget, RunSize
from harness.entries import BUILT_IN, Entry, select_entries
from harness.errors import EntryFailed, InputError
from harness.events import inform, warn
from harness.execution.dependencies import StepDependencies
from harness.execution.group import Group
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.cohort_records import heading
from harness.pipeline.running.entry_run import EntryRun
from harness.problems import Problem
from harness.report import leaderboard
from harness.stats.metrics import highest_by_patient
from harness.studies.held_out import HeldOutPatients

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STUDY_WITHOUT_RADIOMICS = "study without radiomics"


def built_in_entry(name: str) -> Entry:
    """Finds the entry by its path, so that a user's entry of the same name cannot take its place."""
    [entry] = select_entries([str(BUILT_IN / name)])
    return entry


def run_or_fail(workspace: Workspace, study: str, group: Group) -> None:
    """Runs a group of tasks, and raises `EntryFailed` if any of them fails."""
    for failure in workspace.run([group]).values():
        raise EntryFailed(f"The {study} study", failure.reason, failure.log)


@dataclass(frozen=True)
class StudyCohort:
    """A checked cohort, with its folds and the plan of the entry that a study builds on."""

    plan: Plan
    fold_of: Mapping[str, int]
    """Each patient's fold. Patients of external sites have none, and take no part in a study."""

    @classmethod
    def open(cls, entry: str, file: BenchmarkFile, budget: Budget | None, workspace: Workspace) -> Self:
        """Reads and checks the cohort, as the built-in `entry` needs it. Second masks and ComBat are left out."""
        if file.benchmark.harmonise:
            warn("A study takes the features as they are, as its paper did; `harmonise` is not used.")
        plain_benchmark = file.benchmark.without_second_masks().model_copy(update={"harmonise": None})
        file = replace(file, benchmark=plain_benchmark)
        try:
            recipe = Recipe.for_training(built_in_entry(entry), budget or plain_benchmark.budget, plain_benchmark)
        except CannotRun as reason:
            message = f"{file.path}: the study needs radiomics, but {reason}"
            raise InputError(Problem(STUDY_WITHOUT_RADIOMICS, message, file=file.path)) from None
        staged = load_checked_cohort(file, workspace, "cross-validate")
        inform(workspace.describe())
        return cls(Plan(recipe, staged), assign_folds(staged.cohort))

    @property
    def benchmark(self) -> Benchmark:
        return self.plan.staged.cohort.benchmark

    @property
    def labels(self) -> Mapping[str, int]:
        return self.plan.staged.cohort.labels

    @property
    def budget(self) -> RunSize:
        return self.plan.recipe.budget

    def prepare_samples(self) -> EntryRun:
        """Runs the entry as far as its samples, and fits nothing. Use the result's `group` for further tasks."""
        run_without_splits = EntryRun(self.plan, [])
        run_without_splits.run_or_raise()
        return run_without_splits

    def held_out_patients(self, split: Split, lesion_scores: np.ndarray) -> HeldOutPatients:
        """Gives each held-out patient the highest score of their lesions. The lesions lie along the last axis."""
        patient_of_lesion = [unit.patient for unit in self.plan.held_out(split)]
        labels = [self.labels[patient] for patient in dict.fromkeys(patient_of_lesion)]
        return HeldOutPatients(np.array(labels), highest_by_patient(patient_of_lesion, lesion_scores))

    def origin(self) -> dict[str, str]:
        """Says which data and budget the study ran on, for every row of its tables."""
        data = "synthetic" if self.benchmark.synthetic else "real"
        return {"benchmark": self.benchmark.name, "data": data, "budget": self.budget}

    def provenance(self, codes: Sequence[StepDependencies]) -> dict[str, Any]:
        """Gives what is needed to repeat the study: the seed, the settings, and the libraries that its code used."""
        versions: dict[str, str] = {}
        for code in codes:
            versions.update(code.libraries)
        return {"seed": self.plan.recipe.seed, "settings": self.plan.manifest.settings, "versions": versions}

    def title(self) -> str:
        """Gives the benchmark's name, with a warning where the numbers are not real results."""
        caveats = []
        if self.benchmark.synthetic:
            caveats.append("synthetic data")
        if self.budget == "quick":
            caveats.append("quick budget")
        if not caveats:
            return self.benchmark.name
        return f"{self.benchmark.name} ({', '.join(caveats)})"

    def figure_files(self, name: str, draw: Callable[[], "Figure"]) -> dict[str, bytes]:
        """Draws a figure under the cohort's title, and gives its files by name. `draw` must be picklable."""
        from harness.report.document import charts  # matplotlib is slow to import.

        pictures = charts.draw_pictures(draw, self.title(), synthetic=self.benchmark.synthetic)
        return {f"{name}.{file_format}": picture for file_format, picture in pictures.items()}

    def describe(self) -> list[str]:
        """Gives the sentences about the cohort with which a study's page begins."""
        plan = self.plan
        cohort = plan.staged.cohort
        patient_count = len(self.fold_of)
        lesion_count = sum(len(cohort.patients[patient]) for patient in self.fold_of)
        positive_count = sum(self.labels[patient] for patient in self.fold_of)
        fold_count = len(set(self.fold_of.values()))

        sentences = leaderboard.introduction(heading(cohort), patient_count, lesion_count, positive_count, fold_count)
        sentences += leaderboard.doubt_lines(heading(cohort))
        if external_count := len(cohort.patients) - patient_count:
            sentences.append(f"Not used: the {external_count} patients of the external sites.")
        if plan.inputs.adaptation:
            sentences.append(f"Adapted: {plan.inputs.adaptation}.")
        if plan.extractions:
            sentences.append(f"Radiomics of {', '.join(plan.inputs.images)} at {plan.recipe.spacing_mm:g} mm.")
        return sentences
