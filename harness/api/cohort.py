"""A cohort as the entries see it, to explore and to debug."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from harness.cohort.splits import Split, assign_folds, benchmark_splits
from harness.contract import Case, Context, TrainingSet
from harness.contract.lazy import LazySequence
from harness.contract.manifest import Budget
from harness.entries import select_entries
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.pipeline.planning.plan import Plan, whole_case
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.entry_run import EntryRun


def load_cohort(benchmark: str | Path = "phantom", *, data: str | Path | None = None) -> "Cohort":
    """Opens a benchmark file, or `phantom`, with all the checks of a run. It shares the run's cache."""
    file = BenchmarkFile.open(benchmark, data)
    return Cohort(load_checked_cohort(file, file.workspace(RunOptions("local")), "cross-validate"))


class Cohort:
    """The included patients and their splits. What you learn from held-out labels here can bias your method."""

    def __init__(self, staged: StagedCohort) -> None:
        self._staged, self._cohort = staged, staged.cohort

    def table(self) -> pd.DataFrame:
        """A row for each lesion: `patient`, `lesion`, `label`, `site`, `fold`, then its clinical values and features.

        `fold` is that of the first repeat, and empty for an external patient. A column of yours with one of these five
        names begins with `clinical_`.
        """
        lesions, folds = self._cohort.lesions, assign_folds(self._cohort)
        rows = [(own.patient, own.name, own.label, own.site, folds.get(own.patient)) for own in lesions]
        table = pd.DataFrame(rows, columns=["patient", "lesion", "label", "site", "fold"]).astype({"fold": "Int64"})
        values = pd.DataFrame([{**own.clinical, **own.features.as_dict()} for own in lesions])
        return table.join(values.rename(columns={name: f"clinical_{name}" for name in table}))

    @cached_property
    def cases(self) -> Sequence[Case]:
        """One for each row of `table()`, with all its registered images and masks. They are read when you use them."""
        return LazySequence(self._cohort.lesions, lambda lesion: whole_case(self._staged, lesion).case())

    @cached_property
    def splits(self) -> list[Split]:
        """Those of a run. Each has `name`, `role`, `repeat`, and the sets of patient ids `train` and `test`."""
        return benchmark_splits(self._cohort, self._cohort.benchmark.repeats_of())

    def fit_inputs(
        self, entry: str | Path, split: int = 0, budget: Budget | None = None
    ) -> tuple[TrainingSet, Context]:
        """What the entry's `fit` gets in `splits[split]`, so that you can call it yourself.

        A searched setting has its first value.
        """
        benchmark = self._cohort.benchmark
        chosen = select_entries([str(entry)], clinical_sets=benchmark.clinical_sets)[0]
        try:
            plan = Plan(Recipe.of(chosen, budget or benchmark.budget, benchmark), self._staged)
        except CannotRun as reason:
            raise InputError(f"{chosen.name} cannot run on {benchmark.name}: {reason}") from None
        EntryRun(plan, []).finish_alone()
        given = plan.split_data(self.splits[split])
        given = given.choosing(0 if given.candidates else None)
        pretrained = {name: file.path for name, file in given.method.pretrained.items()}
        return given.harmonised()[0], Context(given.method.settings, given.method.seed, pretrained=pretrained)

    def __repr__(self) -> str:
        benchmark, labels = self._cohort.benchmark, self._cohort.labels
        patients = f"{len(labels)} {'synthetic ' * benchmark.synthetic}patients"
        return f"<{benchmark.name}: {patients}, {sum(labels.values())} positive>"
