"""The cohort that a study runs on, with the features and folds that a run of its entry would have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.cohort.splits import Split, assign_folds
from harness.contract.manifest import Budget
from harness.entries import BUILT_IN, Entry, select_entries
from harness.errors import EntryFailed, InputError
from harness.events import inform, warn
from harness.execution.code import Code
from harness.execution.group import Group
from harness.execution.workspace import Workspace
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.records import heading
from harness.report import leaderboard
from harness.stats.metrics import highest_by_patient


def built_in_entry(name: str) -> Entry:
    """By path, so that a namesake under ./zoo cannot stand in."""
    return select_entries([str(BUILT_IN / name)])[0]


def run_or_fail(workspace: Workspace, study: str, group: Group) -> None:
    for failure in workspace.run([group]).values():
        raise EntryFailed(f"The {study} study", failure.reason, failure.log)


@dataclass(frozen=True)
class StudyCohort:
    plan: Plan
    fold_of: Mapping[str, int]
    """Patients of external sites have no fold, and no part in a study."""

    @classmethod
    def open(cls, entry: str, file: BenchmarkFile, budget: Budget | None, workspace: Workspace) -> Self:
        if file.spec.harmonise:
            warn("A study takes the features as they are, as its paper did; `harmonise` is not used.")
        file = replace(file, spec=file.spec.without_second_masks().model_copy(update={"harmonise": None}))
        try:
            recipe = Recipe.of(built_in_entry(entry), budget or file.spec.budget, file.spec)
        except CannotRun as reason:
            raise InputError(f"{file.path}: the study needs radiomics, but {reason}") from None
        staged = load_checked_cohort(file, workspace, "cross-validate")
        inform(workspace.describe())
        return cls(Plan(recipe, staged), assign_folds(staged.cohort))

    @property
    def benchmark(self) -> Benchmark:
        return self.plan.staged.cohort.benchmark

    @property
    def labels(self) -> Mapping[str, int]:
        return self.plan.staged.cohort.labels

    def by_patient(self, split: Split, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The held-out patients' labels and scores, from the scores of their lesions along the last axis."""
        patients = [unit.patient for unit in self.plan.held_out(split)]
        return np.array([self.labels[p] for p in dict.fromkeys(patients)]), highest_by_patient(patients, scores)

    def marks(self) -> dict[str, str]:
        data = "synthetic" if self.benchmark.synthetic else "real"
        return {"benchmark": self.benchmark.name, "data": data, "budget": self.plan.recipe.budget}

    def facts(self, codes: Sequence[Code]) -> dict[str, Any]:
        versions = {name: version for code in codes for name, version in code.libraries.items()}
        return {"seed": self.plan.recipe.seed, "settings": self.plan.manifest.settings, "versions": versions}

    def title(self) -> str:
        notes = ["synthetic data"] * self.benchmark.synthetic + ["quick budget"] * (self.plan.recipe.budget == "quick")
        return self.benchmark.name + (f" ({', '.join(notes)})" if notes else "")

    def pictures(self, name: str, draw: Callable[[], Any]) -> dict[str, bytes]:
        from harness.report.document import charts  # matplotlib is slow to import

        with charts.house_style():
            found = charts.pictures(draw(), self.title(), synthetic=self.benchmark.synthetic)
        return {f"{name}.{ending}": picture for ending, picture in found.items()}

    def describe(self) -> list[str]:
        cohort, plan = self.plan.staged.cohort, self.plan
        patients, lesions = len(self.fold_of), sum(len(cohort.patients[p]) for p in self.fold_of)
        positives, folds = sum(self.labels[p] for p in self.fold_of), len(set(self.fold_of.values()))
        lines = leaderboard.introduction(heading(cohort), patients, lesions, positives, folds)
        lines += leaderboard.doubts(heading(cohort))
        if external := len(cohort.patients) - patients:
            lines.append(f"Not used: the {external} patients of the external sites.")
        if plan.inputs.adaptation:
            lines.append(f"Adapted: {plan.inputs.adaptation}.")
        if plan.extractions:
            lines.append(f"Radiomics of {', '.join(plan.inputs.images)} at {plan.recipe.spacing_mm:g} mm.")
        return lines
