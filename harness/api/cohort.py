"""Checking a cohort, and exploring it as the entries see it."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import pandas as pd

from harness.cohort.splits import Split, assign_folds, benchmark_splits
from harness.commands.check import Findings, check_cohort
from harness.contract import Case, Context, TrainingSet
from harness.contract.lazy import LazySequence
from harness.contract.manifest import Budget
from harness.entries import select_entries
from harness.errors import InputError
from harness.events import Listener, listening
from harness.execution.options import RunOptions
from harness.pipeline.planning.plan import Plan, whole_case
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.entry_run import EntryRun


def check(
    benchmark: str | Path,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    working_folder: str | Path = ".",
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> Findings:
    """Does what `mvi-zoo check` does, and returns the `summary`, `problems`, `doubts` and `contact_sheet`.

    Each problem has `kind`, `message`, `file`, `patient`, `row`, `column` and `remedies`. Only a benchmark file or a
    table that cannot be read at all raises `InputError`. `working_folder`, `on_event` and `cancel` are as in `run`.
    """
    with listening(on_event, cancel):
        file = BenchmarkFile.open(benchmark, data, working_folder=Path(working_folder))
        return check_cohort(file, Path(working_folder, out) if out else None, jobs)


def load_cohort(
    benchmark: str | Path = "phantom", *, data: str | Path | None = None, working_folder: str | Path = "."
) -> "Cohort":
    """Opens a benchmark file, or `phantom`, with all the checks of a run. It shares the run's cache."""
    file = BenchmarkFile.open(benchmark, data, working_folder=Path(working_folder))
    staged = load_checked_cohort(file, file.workspace(RunOptions("local")), "cross-validate")
    return Cohort(staged, file.working_folder)


class Cohort:
    """The included patients and their splits. What you learn from held-out labels here can bias your method."""

    def __init__(self, staged: StagedCohort, working_folder: Path) -> None:
        self._staged = staged
        self._cohort = staged.cohort
        self._working_folder = working_folder

    def table(self) -> pd.DataFrame:
        """A row for each lesion: `patient`, `lesion`, `label`, `site`, `fold`, then its clinical values and features.

        `fold` is that of the first repeat, and empty for an external patient. A column of yours with one of these five
        names begins with `clinical_`.
        """
        lesions = self._cohort.lesions
        fold_of_patient = assign_folds(self._cohort)
        table = pd.DataFrame(
            {
                "patient": [lesion.patient for lesion in lesions],
                "lesion": [lesion.name for lesion in lesions],
                "label": [lesion.label for lesion in lesions],
                "site": [lesion.site for lesion in lesions],
                "fold": pd.array([fold_of_patient.get(lesion.patient) for lesion in lesions], dtype="Int64"),
            }
        )
        users_columns = pd.DataFrame([{**lesion.clinical, **lesion.features.as_dict()} for lesion in lesions])
        users_columns = users_columns.rename(columns={title: f"clinical_{title}" for title in table.columns})
        return table.join(users_columns)

    @cached_property
    def cases(self) -> Sequence[Case]:
        """A case for each row of `table()`, with all its registered images and masks. Each is read when you use it."""
        return LazySequence(self._cohort.lesions, lambda lesion: whole_case(self._staged, lesion).case())

    @cached_property
    def splits(self) -> list[Split]:
        """The splits of a run. Each has `name`, `role`, `repeat`, and the sets of patient ids `train` and `test`."""
        return benchmark_splits(self._cohort, self._cohort.benchmark.repeats_of())

    def fit_inputs(
        self, entry: str | Path, split: int = 0, budget: Budget | None = None
    ) -> tuple[TrainingSet, Context]:
        """Returns the arguments that the entry's `fit` gets in `splits[split]`, so that you can call it yourself.

        A setting under the entry's `[search]` has the first of its candidate values.
        """
        plan = self._plan(entry, budget)
        EntryRun(plan, splits=[]).run_or_raise()  # Without a split, it only prepares the samples.
        split_data = plan.split_data(self.splits[split])
        split_data = split_data.with_candidate(0 if split_data.candidates else None)
        training_set = split_data.harmonised_training_set()[0]
        method = split_data.method
        pretrained_files = {name: file.path for name, file in method.pretrained.items()}
        return training_set, Context(method.settings, method.seed, pretrained=pretrained_files)

    def _plan(self, entry_name: str | Path, budget: Budget | None) -> Plan:
        benchmark = self._cohort.benchmark
        rows = select_entries(
            [str(entry_name)], clinical_sets=benchmark.clinical_sets, working_folder=self._working_folder
        )
        entry = rows[0]
        try:
            return Plan(Recipe.for_training(entry, budget or benchmark.budget, benchmark), self._staged)
        except CannotRun as reason:
            raise InputError(f"{entry.name} cannot run on {benchmark.name}: {reason}") from None

    def __repr__(self) -> str:
        benchmark = self._cohort.benchmark
        labels = self._cohort.labels
        patients = "synthetic patients" if benchmark.synthetic else "patients"
        return f"<{benchmark.name}: {len(labels)} {patients}, {sum(labels.values())} positive>"
