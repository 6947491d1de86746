"""The cohort that a study runs on, with the features and folds that a run of its entry would have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.cohort.folds import assign_folds
from harness.console import say
from harness.contract.manifest import Budget
from harness.doubts import count_doubts
from harness.entries import BUILT_IN, Entry, select_entries
from harness.errors import EntryFailed, InputError
from harness.execution.group import Group
from harness.execution.store import Task
from harness.pipeline.attempt import Attempt
from harness.pipeline.benchmarks import data_folder, read_benchmark
from harness.pipeline.extraction import Extractions
from harness.pipeline.inputs import CannotRun
from harness.pipeline.intake import take_in
from harness.pipeline.plan import Fold, Plan
from harness.pipeline.recipe import Recipe
from harness.pipeline.workbench import Workbench
from harness.report import leaderboard

SYNTHETIC = "Data: synthetic. These figures say nothing about real patients."


def built_in_entry(name: str) -> Entry:
    """By path, so that a namesake under ./zoo cannot stand in."""
    return select_entries([str(BUILT_IN / name)])[0]


def run_or_fail(bench: Workbench, study: str, group: Group) -> None:
    for failure in bench.scheduler.run([group]).values():
        raise EntryFailed(f"The {study} study", failure.reason, failure.log)


@dataclass(frozen=True)
class Subject:
    plan: Plan
    fold_of: Mapping[str, int]
    """Patients of external sites have no fold, and no part in a study."""

    @classmethod
    def open(cls, entry: str, source: str | Path, data: Path | None, budget: Budget | None, bench: Workbench) -> Self:
        benchmark = read_benchmark(source)
        try:
            recipe = Recipe.of(built_in_entry(entry), budget or benchmark.budget, benchmark)
        except CannotRun as reason:
            raise InputError(f"{source}: the study needs radiomics, but {reason}") from None
        staged = take_in(benchmark, data_folder(source, data, bench), bench, "cross-validate")
        say(bench.describe())
        return cls(Plan(recipe, Extractions(staged)), assign_folds(staged.cohort))

    @property
    def benchmark(self) -> Benchmark:
        return self.plan.staged.cohort.benchmark

    @property
    def labels(self) -> Mapping[str, int]:
        return self.plan.staged.cohort.labels

    def prepare_samples(self) -> None:
        Attempt(self.plan, folds=[]).finish_alone()

    def splits(self, fold_of: Mapping[str, int]) -> list[Fold]:
        """The entry's own jobs on these folds. A study runs none of them, but hands their inputs to its steps."""
        return [
            self.plan.fit(f"fold-{k}", {p for p in fold_of if fold_of[p] != k}, {p for p in fold_of if fold_of[p] == k})
            for k in sorted(set(fold_of.values()))
        ]

    def task(self, step: str, split: Fold, **spec: Any) -> Task:
        return self.plan.bench.task(f"studies.{step}", {**split.task.spec, **spec}, split.task.inputs, self.plan.code)

    def by_patient(self, split: Fold, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The held-out patients' labels, and their highest lesion scores. Lesions are the last axis."""
        rows: dict[str, list[int]] = {}
        for row, unit in zip(range(scores.shape[-1]), split.held_out, strict=True):
            rows.setdefault(unit.patient, []).append(row)
        highest = np.stack([scores[..., own].max(axis=-1) for own in rows.values()], axis=-1)
        return np.array([self.labels[patient] for patient in rows]), highest

    def marks(self) -> dict[str, str]:
        data = "synthetic" if self.benchmark.synthetic else "real"
        return {"benchmark": self.benchmark.name, "data": data, "budget": self.plan.budget}

    def title(self) -> str:
        notes = ["synthetic data"] * self.benchmark.synthetic + ["quick budget"] * (self.plan.budget == "quick")
        return self.benchmark.name + (f" ({', '.join(notes)})" if notes else "")

    def describe(self) -> list[str]:
        cohort, plan = self.plan.staged.cohort, self.plan
        patients, lesions = len(self.fold_of), sum(len(cohort.patients[p]) for p in self.fold_of)
        lines = [
            f"Outcome: {self.benchmark.outcome}.",
            f"{patients} patients{f' with {lesions} lesions' * (lesions > patients)}, "
            f"{sum(self.labels[p] for p in self.fold_of)} positive, in {len(set(self.fold_of.values()))} folds. "
            + leaderboard.exclusions({"exclusions": cohort.exclusions}),
            SYNTHETIC if self.benchmark.synthetic else "Data: real.",
            *(counted.sentence() for counted in count_doubts(cohort.doubts)),
        ]
        if external := len(cohort.patients) - patients:
            lines.append(f"Not used: the {external} patients of the external sites.")
        if plan.inputs.adaptation:
            lines.append(f"Adapted: {plan.inputs.adaptation}.")
        if plan.extractions:
            lines.append(f"Radiomics of {', '.join(plan.inputs.images)} at {plan.recipe.spacing_mm:g} mm.")
        return lines


def versions(bench: Workbench, steps: Sequence[tuple[str, Path | None]]) -> dict[str, str]:
    return dict(
        sorted(item for step, entry in steps for item in bench.code(f"studies.{step}", entry).libraries.items())
    )
