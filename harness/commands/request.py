"""What `predict` and `evaluate` share: a saved model, the patients to score with it, and the user's options."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.bundles.bundle import FILES, WEIGHTS
from harness.bundles.config import CONSTANT_MODEL_NOTE
from harness.bundles.saved_model import SavedModel
from harness.cohort.benchmark import Benchmark
from harness.cohort.columns.cells import UNKNOWN_UNIT
from harness.cohort.splits import external_split
from harness.errors import InputError
from harness.events import inform, warn
from harness.execution.containers.choice import most_isolated
from harness.execution.options import RunOptions
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.doubts.training_ranges import OTHER_UNITS
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import Purpose, load_checked_cohort
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.saved_models.stored_answers import run_and_check_answers
from harness.problems import Problem
from harness.wording import count, some_of

OTHER_WEIGHTS = "other weights"

SYNTHETIC_NOTE = "synthetic weights: not for real patients"
NO_VALUE = "empty, or a category that the model never met"
DOUBTS_ABOUT_THE_MODEL = ("site", "maybe postoperative")
"""A training doubt of these kinds concerns every prediction, and not only the training patients."""


@dataclass(frozen=True)
class ScoringRequest:
    """A saved model, and the benchmark whose patients it is to score."""

    model: SavedModel
    file: BenchmarkFile
    options: RunOptions
    allow_synthetic: bool = False
    """Whether synthetic weights may score real patients."""
    accept: Sequence[str] = ()
    """The columns and images whose values the user accepts, even if they lie far from the training values."""

    @property
    def input_files(self) -> list[Path]:
        """The files that no output may replace."""
        bundle_files = [self.model.bundle.folder / name for name in FILES]
        return [*self.file.input_files, *bundle_files]

    def load_cohort(self, purpose: Purpose) -> StagedCohort:
        """Reads and checks the patients, with their columns understood as they were in training."""
        benchmark = self._benchmark_for_model(purpose)
        inputs = self.model.config.inputs
        if (inputs.numbers or inputs.features) and not inputs.column_ranges:
            warn("This bundle has no ranges of its training values, so check the units yourself.")
        file = replace(self.file, benchmark=benchmark)
        return load_checked_cohort(file, file.workspace(self._safest_options()), purpose, self.model)

    def _benchmark_for_model(self, purpose: Purpose) -> Benchmark:
        benchmark = self.file.benchmark
        if purpose == "predict" and self.model.config.inputs.needs_mask:
            # A row without its mask is then left out, with the reason.
            benchmark = benchmark.model_copy(update={"masks": "all"})
        benchmark = self.model.adapt_benchmark(benchmark, allow_synthetic=self.allow_synthetic)
        accepted_doubts = [f"{kind.name}: {name}" for name in self.accept for kind in (OTHER_UNITS, UNKNOWN_UNIT)]
        benchmark = benchmark.model_copy(update={"accept": [*benchmark.accept, *accepted_doubts]})
        return self.model.without_unused_files(benchmark) if purpose == "predict" else benchmark

    def _safest_options(self) -> RunOptions:
        """Code that came in a bundle runs in a container where there is an engine, unless the user chose a backend."""
        if not self.model.runs_bundled_code or self.options.backend != "auto":
            return self.options
        backend = most_isolated()
        if backend == "local":
            warn("There is no container engine here, so the bundle's code runs with all your rights.")
        return replace(self.options, backend=backend)

    def score(self, staged: StagedCohort) -> EntryRun:
        """Runs the model on all the patients, and checks that it still gives the answers that its bundle stores."""
        inform(staged.workspace.describe())
        weights = staged.workspace.store.keep_file("weights", self.model.bundle.weights)
        plan = Plan(Recipe.for_saved_model(self.model, staged.cohort.benchmark), staged, weights)
        self._refuse_other_weights({WEIGHTS: weights.identity} | plan.pretrained_checksums())
        entry_run = EntryRun(plan, [external_split((), staged.cohort.patients)])
        run_and_check_answers(entry_run, self.model, weights)
        return entry_run

    def _refuse_other_weights(self, checksums: Mapping[str, str]) -> None:
        for file_name, checksum in checksums.items():
            if checksum != self.model.config.checksums.get(file_name):
                message = f"{file_name} of {self.model.entry.name} is not the file that this bundle was trained with"
                raise InputError(Problem(OTHER_WEIGHTS, message, file=self.model.bundle.folder))

    def notes_on_the_model(self) -> list[str]:
        """The warnings that apply to every prediction. Other doubts from training are only on the model card."""
        config = self.model.config
        notes = []
        if config.training.synthetic:
            notes.append(SYNTHETIC_NOTE)
        if config.constant:
            notes.append(CONSTANT_MODEL_NOTE)
        for doubt in config.training.doubts:
            if doubt.accepted or doubt.kind in DOUBTS_ABOUT_THE_MODEL:
                notes.append(f"in training, {doubt}")
        return notes


def describe_missing_values(gaps: Mapping[str, Collection[str]]) -> str:
    """One note on the columns in which patients have no usable value. `gaps` has those patients, by column."""
    emptiest_first = sorted(gaps, key=lambda column: -len(gaps[column]))
    columns = [f"{column} ({count(len(gaps[column]), 'patient')})" for column in emptiest_first]
    return f"{NO_VALUE}: {some_of(columns)}"
