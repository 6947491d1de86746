"""The private record of a run: `cohort.json` and each `entry.json`. All else in its folder is made from these."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from harness.formula import FinalModel
from harness.names import EXTERNAL_SPLIT, SplitName
from harness.privacy import shared_texts
from harness.results.predictions import PredictionRow, Scores, scores_by_entry
from harness.results.schema import CohortHeading, EvaluationCounts, FinishedRow, Record, UnscoredRow
from harness.stats.carry_over import TrainingScores
from harness.stats.thresholds import ROUNDING

FORMAT = 3
"""The format in which records are written. All earlier ones can still be read."""
FORMAT_WITHOUT_LESIONS = 1
FORMAT_WITH_TRAINING_SCORES = 3


class PatientRecord(Record):
    """One patient of a run. Sizes and clinical values are those of their largest lesion."""

    patient: str
    fold: int | Literal["external"]
    """The fold that holds the patient out in the first repeat."""
    later_folds: list[int] = []
    """Their folds in the repeats after the first."""
    label: int
    site: str
    lesions: int
    volume_ml: float | None
    diameter_mm: float | None
    true_risk: float | None
    """Known only in a simulated cohort."""
    clinical: dict[str, float | str | None]
    dice: float | None = None
    """How well the first and the second mask overlap."""
    survival: dict[str, tuple[float, bool]] = {}
    """By endpoint: the time, and whether the event happened."""

    @property
    def split(self) -> SplitName:
        """The split that holds the patient out in the first repeat."""
        return SplitName("fold", self.fold) if isinstance(self.fold, int) else EXTERNAL_SPLIT

    @property
    def is_external(self) -> bool:
        return self.fold == EXTERNAL_SPLIT.role


def positions_by_site(patients: Sequence[PatientRecord]) -> dict[str, list[int]]:
    """The positions of each site's patients. Sites that are too small to be named in public come last, as one."""
    sites = [patient.site or "(no site)" for patient in patients]
    positions: dict[str, list[int]] = {site: [] for site in sorted(shared_texts(sites))}
    at_small_sites: list[int] = []
    for position, site in enumerate(sites):
        positions.get(site, at_small_sites).append(position)
    if at_small_sites:
        positions["(other sites)"] = at_small_sites
    return positions


class CohortRecord(CohortHeading):
    """The content of `cohort.json`: the patients of a run, and how they were prepared and split."""

    fingerprint: str
    """A digest of the data, their alignment and the folds. Runs share a leaderboard only if it is the same."""
    seed: int
    accepted: list[str]
    """What the benchmark file declares to be known before surgery, although it does not look so."""
    pinned_folds: bool
    """Whether the user gave the folds."""
    feature_sets: list[str]
    """The keys of the files in the run's `associations` folder that test the table's features against the label."""
    spellings: Mapping[str, Mapping[str, str]]
    """By column, how the table usually spells each of its categories."""
    patients: list[PatientRecord]
    target_sensitivity: float | None = None
    external_looks: EvaluationCounts = EvaluationCounts()
    """How often the external patients have been scored, and by how many models."""
    tried: dict[str, int] = {}
    """By entry, how many versions and settings have been cross-validated on these patients."""
    second_masks: Literal["second reader", "perturbed masks"] | None = None
    endpoints: dict[str, str | None] = {}
    """The endpoints of survival, each with the unit of its times."""
    identifiers: list[str] | None = None
    """The columns that look like names or hospital numbers. Earlier releases did not record them."""

    @property
    def folds(self) -> np.ndarray:
        """The fold of each cross-validated patient, with a row for each repeat."""
        folds_by_patient = [[patient.fold, *patient.later_folds] for patient in self.select_patients(external=False)]
        return np.array(folds_by_patient).T

    def select_patients(self, *, external: bool) -> list[PatientRecord]:
        """Either the external patients, or those who are cross-validated."""
        return [patient for patient in self.patients if patient.is_external == external]


class Importance(NamedTuple):
    """What replacing an input by its typical value does to held-out patients, as means over the folds."""

    name: str
    folds: int
    change: float
    """How far the probability moves, up or down."""
    auc_loss: float


class EntryRecord(Record):
    """The content of an `entry.json`: one row of the leaderboard, with its private predictions."""

    row: Annotated[FinishedRow | UnscoredRow, Field(discriminator="status")]
    """The part that may be published."""
    predictions: list[PredictionRow] = []
    """In the order of the cohort's patients."""
    fold_records: list[dict[str, Any]] = []
    """What the entry recorded in each fold of the first repeat."""
    feature_sets: list[str] = []
    """The keys of the files in the run's `associations` folder that test the entry's features against the label."""
    agreements: list[str] = []
    """The keys of the files in that folder that say how well the entry's features agree between two masks."""
    site_effects: list[str] = []
    """The keys of the files in that folder that say how well the entry's features predict the site."""
    importance: list[Importance] = []
    final_model: FinalModel | None = None
    training_scores: TrainingScores | None = None
    """How the entry's models score their own training patients.

    It is None unless the entry has a model for new patients: one for the external sites, or a final one.
    """
    spent_threshold: float | None = None
    """Only in a record of format 1 or 2: the threshold at which its external patients have already been classified."""
    folder: str | None = None
    """Where the entry's code lies, so that a later edit there can be noticed."""

    @property
    def inputs_that_mattered(self) -> list[Importance]:
        """The `importance` of the inputs that changed some probability. A constant model has none."""
        return [tested for tested in self.importance if tested.change > ROUNDING]

    def threshold(self, held_out: Scores, sensitivity: float | None) -> float | None:
        """The entry's threshold for new patients, from its cross-validated scores. A constant model has none."""
        if self.spent_threshold is not None:
            return self.spent_threshold
        if isinstance(self.row, FinishedRow) and not self.row.fitted:
            return held_out.pooled_threshold(sensitivity)
        return held_out.model_threshold(held_out.share_called_positive(sensitivity), self.training_scores)


def read_entry_record(stored: Mapping[str, Any], cohort: CohortRecord) -> EntryRecord:
    """Parses the content of an `entry.json` of any release."""
    if stored["format"] == FORMAT_WITHOUT_LESIONS:
        predictions = _rows_from_patients(stored["row"]["name"], stored["probabilities"], cohort)
        stored = {**stored, "predictions": predictions}
    record = EntryRecord.model_validate(stored)
    if stored["format"] < FORMAT_WITH_TRAINING_SCORES and any(row.is_external for row in record.predictions):
        # Those releases classified the external patients at the pooled threshold, so their rates must keep it.
        held_out = scores_by_entry(record.predictions)[record.row.name]
        record = record.model_copy(update={"spent_threshold": held_out.pooled_threshold(cohort.target_sensitivity)})
    return record


def _rows_from_patients(entry: str, probabilities: Mapping[str, float], cohort: CohortRecord) -> list[PredictionRow]:
    """The predictions of a record of format 1, which has only each patient's highest probability."""
    if not probabilities:
        return []
    return [
        PredictionRow(
            entry=entry,
            repeat=0,
            split=str(patient.split),
            patient=patient.patient,
            lesion="",
            label=patient.label,
            probability=probabilities[patient.patient],
        )
        for patient in cohort.patients
    ]
