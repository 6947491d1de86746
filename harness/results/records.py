"""The private record of a run: `cohort.json` and each `entry.json`. All else in its folder is made from these."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from harness.formula import FinalModel
from harness.privacy import shared_texts
from harness.results.predictions import EXTERNAL, PredictionRow, Scores, scores_by_entry
from harness.results.schema import EvaluationCounts, Finished, Heading, Record, UnscoredRow
from harness.stats.carry_over import TrainingScores
from harness.stats.thresholds import ROUNDING

FORMAT = 3
FORMAT_WITH_TRAINING_SCORES = 3


class PatientRecord(Record):
    """With the values of their largest lesion."""

    patient: str
    fold: int | Literal["external"]
    later_folds: list[int] = []
    """In the repeats after the first."""
    label: int
    site: str
    lesions: int
    volume_ml: float | None
    diameter_mm: float | None
    true_risk: float | None
    clinical: dict[str, float | str | None]
    dice: float | None = None
    """Between the first and the second mask."""
    survival: dict[str, tuple[float, bool]] = {}
    """By endpoint: the time, and whether the event happened."""


def by_site(patients: Sequence[PatientRecord]) -> dict[str, list[int]]:
    """The positions of each site's patients, with the small sites as one."""
    names = [patient.site or "(no site)" for patient in patients]
    groups = {site: [i for i, name in enumerate(names) if name == site] for site in sorted(shared_texts(names))}
    others = [i for i, name in enumerate(names) if name not in groups]
    return groups | ({"(other sites)": others} if others else {})


class CohortRecord(Heading):
    fingerprint: str
    """Equal for two runs exactly when their rows may share a table."""
    seed: int
    accepted: list[str]
    pinned_folds: bool
    feature_sets: list[str]
    spellings: Mapping[str, Mapping[str, str]]
    patients: list[PatientRecord]
    target_sensitivity: float | None = None
    external_looks: EvaluationCounts = EvaluationCounts()
    tried: dict[str, int] = {}
    """By entry, the versions and settings that have been cross-validated on these patients."""
    second_masks: Literal["second reader", "perturbed masks"] | None = None
    endpoints: dict[str, str | None] = {}
    """Of survival, with the unit of their times."""
    identifiers: list[str] | None = None
    """The columns that look like names or hospital numbers. Earlier releases did not record them."""

    @property
    def folds(self) -> np.ndarray:
        """Of the cross-validated patients, with a row for each repeat."""
        return np.array([[patient.fold, *patient.later_folds] for patient in self.group(external=False)]).T

    def group(self, *, external: bool) -> list[PatientRecord]:
        return [patient for patient in self.patients if (patient.fold == EXTERNAL) == external]


class Importance(NamedTuple):
    """What replacing an input by its typical value does to held-out patients, as means over the folds."""

    name: str
    folds: int
    change: float
    """Of the probability, without its sign."""
    auc_loss: float


class EntryRecord(Record):
    row: Annotated[Finished | UnscoredRow, Field(discriminator="status")]
    """What may be published."""
    predictions: list[PredictionRow] = []
    """In the order of the cohort's patients."""
    fold_records: list[dict[str, Any]] = []
    """Of the first repeat."""
    feature_sets: list[str] = []
    """The keys of its features' associations with the label."""
    agreements: list[str] = []
    site_effects: list[str] = []
    """These two are such keys as well."""
    importance: list[Importance] = []
    final_model: FinalModel | None = None
    training_scores: TrainingScores | None = None
    """Where it has a model for new patients: one for the external sites, or a final one."""
    spent_threshold: float | None = None
    """Of a record of format 1 or 2: the one at which its external patients have already been classified."""
    folder: str | None = None
    """Of its code, to notice a later edit there."""

    @property
    def inputs_that_mattered(self) -> list[Importance]:
        """Without those that changed no probability, as all do in a constant model."""
        return [tested for tested in self.importance if tested.change > ROUNDING]

    def threshold(self, held_out: Scores, sensitivity: float | None) -> float | None:
        """For new patients, given its cross-validated scores. A constant model has none."""
        if self.spent_threshold is not None:
            return self.spent_threshold
        if isinstance(self.row, Finished) and not self.row.fitted:
            return held_out.pooled_threshold(sensitivity)
        return held_out.model_threshold(held_out.share_called_positive(sensitivity), self.training_scores)


def read_entry_record(stored: Mapping[str, Any], cohort: CohortRecord) -> EntryRecord:
    if stored["format"] == 1:  # It kept one probability a patient, that of their highest lesion.
        name, probabilities = stored["row"]["name"], stored["probabilities"]
        splits = ((p, EXTERNAL if p.fold == EXTERNAL else f"fold-{p.fold}") for p in cohort.patients if probabilities)
        rows = [PredictionRow(name, 0, split, p.patient, "", p.label, probabilities[p.patient]) for p, split in splits]
        stored = {**stored, "predictions": rows}
    record = EntryRecord.model_validate(stored)
    if stored["format"] < FORMAT_WITH_TRAINING_SCORES and any(row.split == EXTERNAL for row in record.predictions):
        held_out = scores_by_entry(record.predictions)[record.row.name]
        record = record.model_copy(update={"spent_threshold": held_out.pooled_threshold(cohort.target_sensitivity)})
    return record
