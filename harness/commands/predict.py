"""The `predict` command: a saved model on new patients."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.cohort.model import Cohort
from harness.commands import explain
from harness.commands.request import NO_VALUE, SYNTHETIC_NOTE, ScoringRequest, describe_missing_values
from harness.doubts import Doubt, count_doubts
from harness.events import activity, warn
from harness.pipeline.running.entry_run import EntryRun, answers
from harness.results.spreadsheet import claim_table, table_content
from harness.wording import some_of

LEFT_OUT = "left out"
OUTPUT_HEADER = re.compile("patient,probability(,class)?(,note)?(,lesion,lesion_probability)?")
"""A table with such a first line is an earlier output of this command."""


@dataclass(frozen=True)
class Predictions:
    """A model's answers, as the columns of a table that has a row for each row of the user's table."""

    columns: dict[str, Sequence[Any]]
    """By title. A cell is None where its row has no answer."""
    entry_run: EntryRun

    @property
    def cohort(self) -> Cohort:
        return self.entry_run.plan.staged.cohort


def predict(request: ScoringRequest, out: Path, explain_in: Path | None = None) -> Predictions:
    """Writes the predictions as the table `out` and, if asked, their explanations into the folder `explain_in`."""
    output = claim_table(out, OUTPUT_HEADER, request.input_files)
    explanations_output = explain.claim(explain_in, out) if explain_in else None
    predictions = compute_predictions(request)

    rows = []
    for row in zip(*predictions.columns.values(), strict=True):
        rows.append(["" if cell is None else cell for cell in row])
    output.write({out.name: table_content(out, list(predictions.columns), rows)})

    if explanations_output:
        config = request.model.config
        marks = []
        if config.training.synthetic:
            marks.append(SYNTHETIC_NOTE)
        if predictions.cohort.benchmark.synthetic:
            marks.append("synthetic data")
        explain.write(explanations_output, predictions.entry_run, marks, config)
    return predictions


@activity("Predicting")
def compute_predictions(request: ScoringRequest) -> Predictions:
    """Runs the model, and gives each row its patient's probability: the highest among that patient's lesions."""
    staged = request.load_cohort("predict")
    entry_run = request.score(staged)
    cohort = entry_run.plan.staged.cohort

    probability_by_row = {}
    for unit, answer in answers(entry_run.jobs):
        for lesion in unit.lesions:
            probability_by_row[lesion.row] = answer.probability
    probability_by_patient = {
        patient: max(probability_by_row[lesion.row] for lesion in lesions)
        for patient, lesions in cohort.patients.items()
    }
    note_by_patient = _notes_by_patient(request, entry_run)
    probabilities = [None if row.left_out else probability_by_patient[row.patient] for row in cohort.rows]
    notes = [f"{LEFT_OUT}: {row.left_out}" if row.left_out else note_by_patient[row.patient] for row in cohort.rows]

    columns: dict[str, Sequence[Any]] = {"patient": [row.patient for row in cohort.rows], "probability": probabilities}
    if threshold := request.model.config.threshold:
        columns["class"] = [_class_of(probability, threshold.value) for probability in probabilities]
    if any(notes):
        columns["note"] = notes
    if len(cohort.lesions) > len(cohort.patients):
        columns["lesion"] = [row.lesion for row in cohort.rows]
        columns["lesion_probability"] = [probability_by_row.get(row.number) for row in cohort.rows]
    return Predictions(columns, entry_run)


def _class_of(probability: float | None, threshold: float) -> int | None:
    if probability is None:
        return None
    return int(probability >= threshold)


def _notes_by_patient(request: ScoringRequest, entry_run: EntryRun) -> dict[str, str]:
    """Each patient's `note` cell: first the warnings about the model and the cohort, then about the patient's data."""
    cohort = entry_run.plan.staged.cohort
    doubts_by_patient: dict[str | None, list[Doubt]] = defaultdict(list)
    for doubt in cohort.doubts:
        # The patient is removed from the doubt, so that its note does not end in "(1 patient)".
        doubts_by_patient[doubt.patient].append(replace(doubt, patient=None))
    notes_for_all = [*request.notes_on_the_model(), *_doubt_notes(doubts_by_patient[None])]
    notes = {patient: [*notes_for_all, *_doubt_notes(doubts_by_patient[patient])] for patient in cohort.patients}

    for unit, answer in answers(entry_run.jobs):
        notes[unit.patient] += [flag for flag in answer.flags if flag not in notes[unit.patient]]

    gaps = request.model.patients_without_values(cohort)
    for patient in set().union(*gaps.values()):
        columns = [column for column, patients in gaps.items() if patient in patients]
        notes[patient].append(f"{NO_VALUE}: {some_of(columns)}")
    if gaps:
        warn(f"Note: {describe_missing_values(gaps)}.")
    return {patient: "; ".join(patient_notes) for patient, patient_notes in notes.items()}


def _doubt_notes(doubts: Sequence[Doubt]) -> list[str]:
    return [str(doubts_of_a_kind) for doubts_of_a_kind in count_doubts(doubts)]
