"""The private record of a run: `cohort.json` and each `entry.json`. All else in its folder is made from these."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from harness.results.predictions import EXTERNAL, PredictionRow
from harness.results.schema import Finished, Heading, Record, Unscored

FORMAT = 2


class Patient(Record):
    """With the values of their largest lesion."""

    patient: str
    fold: int | Literal["external"]
    label: int
    site: str
    lesions: int
    volume_ml: float | None
    diameter_mm: float | None
    true_risk: float | None
    clinical: dict[str, float | str | None]


class CohortRecord(Heading):
    fingerprint: str
    """Equal for two runs exactly when their rows may share a table."""
    seed: int
    accepted: list[str]
    pinned_folds: bool
    feature_sets: list[str]
    spellings: Mapping[str, Mapping[str, str]]
    patients: list[Patient]

    def group(self, *, external: bool) -> list[Patient]:
        return [patient for patient in self.patients if (patient.fold == EXTERNAL) == external]


class EntryRecord(Record):
    row: Annotated[Finished | Unscored, Field(discriminator="status")]
    """What may be published."""
    predictions: list[PredictionRow] = []
    """In the order of the cohort's patients."""
    fold_records: list[dict[str, Any]] = []
    feature_sets: list[str] = []
    """The keys of its features' associations with the label."""
    folder: str | None = None
    """Of its code, to notice a later edit there."""


def read_entry_record(stored: Mapping[str, Any], cohort: CohortRecord) -> EntryRecord:
    if stored["format"] == 1:  # It kept one probability a patient, that of their highest lesion.
        name, probabilities = stored["row"]["name"], stored["probabilities"]
        splits = ((p, EXTERNAL if p.fold == EXTERNAL else f"fold-{p.fold}") for p in cohort.patients if probabilities)
        rows = [PredictionRow(name, 0, split, p.patient, "", p.label, probabilities[p.patient]) for p, split in splits]
        stored = {**stored, "predictions": rows}
    return EntryRecord.model_validate(stored)
