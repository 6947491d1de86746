"""The `predict` command: a frozen model on new patients."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.bundles.bundle import FILES, WEIGHTS
from harness.bundles.config import CONSTANT
from harness.bundles.saved_model import SavedModel
from harness.cohort.columns.cells import UNKNOWN_UNIT
from harness.cohort.model import Cohort
from harness.cohort.splits import external_split
from harness.commands import explain
from harness.doubts import Doubt, count_doubts
from harness.errors import InputError
from harness.events import activity, inform, warn
from harness.execution.containers.choice import most_isolated
from harness.execution.options import RunOptions
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.doubts.training_ranges import OTHER_UNITS
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import Purpose, load_checked_cohort
from harness.pipeline.running.entry_run import EntryRun, answers
from harness.pipeline.saved_models.stored_answers import finish_checked
from harness.results.spreadsheet import claim_table, table_content
from harness.wording import count, some_of

SYNTHETIC_NOTE = "synthetic weights: not for real patients"
NO_VALUE = "empty, or a category that the model never met"
LEFT_OUT = "left out"
FOLLOW_THE_MODEL = ("site", "maybe postoperative")
HEADER = re.compile("patient,probability(,class)?(,note)?(,lesion,lesion_probability)?")


@dataclass(frozen=True)
class Request:
    model: SavedModel
    file: BenchmarkFile
    options: RunOptions
    allow_synthetic: bool = False
    accept: Sequence[str] = ()
    """The columns and images that may lie far from the training values."""

    @property
    def inputs(self) -> list[Path]:
        return [*self.file.inputs, *(self.model.bundle.folder / name for name in FILES)]

    def stage(self, purpose: Purpose) -> StagedCohort:
        spec = self.file.spec
        if purpose == "predict" and self.model.config.inputs.needs_mask:
            spec = spec.model_copy(update={"masks": "all"})  # A row without its mask is then left out, with the reason.
        spec = self.model.fit_benchmark(spec, allow_synthetic=self.allow_synthetic)
        accepted = [f"{kind.name}: {name}" for name in self.accept for kind in (OTHER_UNITS, UNKNOWN_UNIT)]
        spec, inputs = spec.model_copy(update={"accept": [*spec.accept, *accepted]}), self.model.config.inputs
        if (inputs.numbers or inputs.features) and not inputs.column_ranges:
            warn("This bundle has no ranges of its training values, so check the units yourself.")
        file = replace(self.file, spec=self.model.narrowed(spec) if purpose == "predict" else spec)
        return load_checked_cohort(file, file.workspace(self._where()), purpose, self.model)

    def _where(self) -> RunOptions:
        if not (self.model.runs_bundled_code and self.options.backend == "auto"):
            return self.options
        if (backend := most_isolated()) == "local":
            warn("There is no container engine here, so the bundle's code runs with all your rights.")
        return replace(self.options, backend=backend)

    def score(self, staged: StagedCohort) -> EntryRun:
        model, checksums = self.model, self.model.config.checksums
        inform(staged.workspace.describe())
        weights = staged.workspace.store.keep_file("weights", model.bundle.weights)
        plan = Plan(Recipe.frozen(model, staged.cohort.benchmark), staged, weights)
        for name, checksum in ({WEIGHTS: weights.identity} | plan.pretrained_checksums()).items():
            if checksums.get(name) != checksum:
                raise InputError(f"{name} of {model.entry.name} is not the file that this bundle was trained with")
        run = EntryRun(plan, [external_split((), staged.cohort.patients)])
        finish_checked(run, model, weights)
        return run

    def standing_notes(self) -> list[str]:
        """What concerns every prediction. The model card has the training's other doubts."""
        training = self.model.config.training
        doubts = [f"in training, {own}" for own in training.doubts if own.accepted or own.kind in FOLLOW_THE_MODEL]
        notes = [SYNTHETIC_NOTE] if training.synthetic else []
        if self.model.config.constant:
            notes.append(CONSTANT)
        return notes + doubts


@dataclass(frozen=True)
class Predictions:
    columns: dict[str, Sequence[Any]]
    """With a value for each of the cohort's `rows`, and None where that row has no answer."""
    run: EntryRun

    @property
    def cohort(self) -> Cohort:
        return self.run.plan.staged.cohort


def predict(request: Request, out: Path, explain_in: Path | None = None) -> Cohort:
    output = claim_table(out, HEADER, request.inputs)
    explanations = explain_in and explain.claim(explain_in, out)
    found, config = predictions(request), request.model.config
    cells = [["" if value is None else value for value in column] for column in found.columns.values()]
    output.write({out.name: table_content(out, list(found.columns), zip(*cells, strict=True))})
    if explanations:
        marks = [SYNTHETIC_NOTE] * config.training.synthetic + ["synthetic data"] * found.cohort.benchmark.synthetic
        explain.write(explanations, found.run, marks, config)
    return found.cohort


@activity("Predicting")
def predictions(request: Request) -> Predictions:
    """A row has the answer for its patient, whose probability is that of the highest lesion."""
    run = request.score(request.stage("predict"))
    cohort, threshold = run.plan.staged.cohort, request.model.config.threshold
    by_row = {lesion.row: answer.probability for unit, answer in answers(run.jobs) for lesion in unit.lesions}
    highest = {patient: max(by_row[lesion.row] for lesion in lesions) for patient, lesions in cohort.patients.items()}
    probabilities = [None if row.left_out else highest[row.patient] for row in cohort.rows]
    by_patient = _notes(request, run)
    notes = [f"{LEFT_OUT}: {row.left_out}" if row.left_out else by_patient[row.patient] for row in cohort.rows]

    columns: dict[str, Sequence[Any]] = {"patient": [row.patient for row in cohort.rows], "probability": probabilities}
    if threshold:
        columns["class"] = [None if value is None else int(value >= threshold.value) for value in probabilities]
    if any(notes):
        columns["note"] = notes
    if len(cohort.lesions) > len(cohort.patients):
        columns["lesion"] = [row.lesion for row in cohort.rows]
        columns["lesion_probability"] = [by_row.get(row.number) for row in cohort.rows]
    return Predictions(columns, run)


def _notes(request: Request, run: EntryRun) -> dict[str, str]:
    """By patient."""
    cohort = run.plan.staged.cohort
    gaps = request.model.gaps(cohort)
    doubts: dict[str | None, list[Doubt]] = {patient: [] for patient in (None, *cohort.patients)}
    for doubt in cohort.doubts:
        doubts[doubt.patient].append(replace(doubt, patient=None))
    standing = [*request.standing_notes(), *map(str, count_doubts(doubts[None]))]
    notes = {patient: [*standing, *map(str, count_doubts(doubts[patient]))] for patient in cohort.patients}
    for unit, answer in answers(run.jobs):
        notes[unit.patient] += [flag for flag in answer.flags if flag not in notes[unit.patient]]
    for patient in set().union(*gaps.values()):
        notes[patient].append(f"{NO_VALUE}: {some_of([column for column, who in gaps.items() if patient in who])}")
    if gaps:
        warn(f"Note: {describe_gaps(gaps)}.")
    return {patient: "; ".join(said) for patient, said in notes.items()}


def describe_gaps(gaps: Mapping[str, Collection[str]]) -> str:
    worst = sorted(gaps, key=lambda column: -len(gaps[column]))
    return f"{NO_VALUE}: " + some_of([f"{column} ({count(len(gaps[column]), 'patient')})" for column in worst])
