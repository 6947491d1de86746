"""The rows for which nothing is fitted: the benchmark's [scores], and the number of lesions."""

from collections.abc import Mapping, Sequence

from harness.cohort.columns.comparators import score_of
from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import Split
from harness.files import digest
from harness.results.predictions import PredictionRow
from harness.results.records import EntryRecord
from harness.results.schema import LESION_COUNT, SCORE, Finished


def score_records(cohort: Cohort, splits: Sequence[Split]) -> list[EntryRecord]:
    records = [_of_columns(name, cohort, splits) for name in cohort.benchmark.scores]
    lesion_counts = {len(lesions) for lesions in cohort.patients.values()}
    is_named_by_user = any(record.row.name == LESION_COUNT for record in records)
    if len(lesion_counts) > 1 and not is_named_by_user:
        records.append(_of_lesion_count(cohort, splits))
    return records


def _of_columns(name: str, cohort: Cohort, splits: Sequence[Split]) -> EntryRecord:
    weights = cohort.benchmark.scores[name]
    row = Finished(
        name=f"{SCORE}{name}",
        title="A score from the table",
        budget="paper",
        definition=digest(weights),
        fitted=False,
        is_probability=name in cohort.benchmark.probabilities,
        inputs="the table's columns, with nothing fitted",
        settings=weights,
    )
    values = {lesion: score_of(weights, lesion.compared) for lesion in cohort.lesions}
    return _record(row, values, splits)


def _of_lesion_count(cohort: Cohort, splits: Sequence[Split]) -> EntryRecord:
    row = Finished(
        name=LESION_COUNT,
        title="The patient's number of lesions",
        budget="paper",
        definition=digest(LESION_COUNT),
        fitted=False,
        is_probability=False,
        method="This row shows what merely counting the lesions achieves.",
        inputs="the patient's rows in the table, with nothing fitted",
    )
    values = {lesion: float(len(cohort.patients[lesion.patient])) for lesion in cohort.lesions}
    return _record(row, values, splits)


def _record(row: Finished, values: Mapping[Lesion, float], splits: Sequence[Split]) -> EntryRecord:
    """Nothing is fitted, so a lesion has the same value in every split."""
    predictions = [
        PredictionRow(row.name, split.repeat, split.name, lesion.patient, lesion.name, lesion.label or 0, value)
        for lesion, value in values.items()
        for split in splits
        if lesion.patient in split.test
    ]
    return EntryRecord(row=row, predictions=predictions)
