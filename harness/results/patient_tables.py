"""The private tables of a run's folder that describe its patients."""

from collections.abc import Iterable

from harness.files import csv_text
from harness.results.predictions import Scores
from harness.results.records import CohortRecord

PATIENT_COLUMNS = ("patient", "site", "lesions", "volume_ml")


def patients_table(cohort: CohortRecord) -> str:
    """The text of `patients.csv`. A clinical column that is named like one of the first columns gets a prefix."""
    clinical_columns = cohort.patients[0].clinical
    clinical_titles = [f"clinical_{name}" if name in PATIENT_COLUMNS else name for name in clinical_columns]
    rows = [
        [patient.patient, patient.site, patient.lesions, patient.volume_ml, *patient.clinical.values()]
        for patient in cohort.patients
    ]
    return csv_text([*PATIENT_COLUMNS, *clinical_titles], rows)


def folds_table(cohort: CohortRecord, entry_scores: Iterable[Scores]) -> str:
    """The text of `folds.csv`: each patient's fold in each repeat.

    If an entry from an earlier run has more repeats than the benchmark has now, that entry's folds are written.
    """
    assignments = [cohort.folds, *(scores.folds for scores in entry_scores)]
    with_most_repeats = max(assignments, key=len)
    patients = cohort.select_patients(external=False)
    rows = []
    for repeat, folds in enumerate(with_most_repeats.tolist()):
        for patient, fold in zip(patients, folds, strict=True):
            rows.append([patient.patient, fold, repeat])
    return csv_text(["patient", "fold", "repeat"], rows)
