"""The rows for which nothing is fitted: the benchmark's [scores], and the number of lesions."""

from collections.abc import Mapping, Sequence

from harness.cohort.columns.comparators import score_of
from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import Split
from harness.files import digest
from harness.names import LESION_COUNT_ROW, RowName
from harness.pipeline.running.entry_run import prediction_row
from harness.results.records import EntryRecord
from harness.results.schema import FinishedRow


def score_records(cohort: Cohort, splits: Sequence[Split]) -> list[EntryRecord]:
    """Gives a record for each score, and one for the number of lesions where the patients differ in it."""
    records = [_table_score_record(name, cohort, splits) for name in cohort.benchmark.scores]
    lesion_counts = {len(lesions) for lesions in cohort.patients.values()}
    is_named_by_user = any(record.row.name == str(LESION_COUNT_ROW) for record in records)
    if len(lesion_counts) > 1 and not is_named_by_user:
        records.append(_lesion_count_record(cohort, splits))
    return records


def _table_score_record(name: str, cohort: Cohort, splits: Sequence[Split]) -> EntryRecord:
    weights = cohort.benchmark.scores[name]
    row = FinishedRow(
        name=str(RowName.of_score(name)),
        title="A score from the table",
        budget="paper",
        definition=digest(weights),
        fitted=False,
        is_probability=name in cohort.benchmark.probabilities,
        inputs="the table's columns, with nothing fitted",
        settings=weights,
    )
    values = {lesion: score_of(weights, lesion.comparator_values) for lesion in cohort.lesions}
    return _record_with_predictions(row, values, splits)


def _lesion_count_record(cohort: Cohort, splits: Sequence[Split]) -> EntryRecord:
    row = FinishedRow(
        name=str(LESION_COUNT_ROW),
        title="The patient's number of lesions",
        budget="paper",
        definition=digest(str(LESION_COUNT_ROW)),
        fitted=False,
        is_probability=False,
        method="This row shows what merely counting the lesions achieves.",
        inputs="the patient's rows in the table, with nothing fitted",
    )
    values = {lesion: float(len(cohort.patients[lesion.patient])) for lesion in cohort.lesions}
    return _record_with_predictions(row, values, splits)


def _record_with_predictions(row: FinishedRow, values: Mapping[Lesion, float], splits: Sequence[Split]) -> EntryRecord:
    """Makes a record in which each lesion's value is its prediction, in every split that holds the lesion out."""
    predictions = []
    for lesion, value in values.items():
        splits_that_hold_it_out = [split for split in splits if lesion.patient in split.test]
        predictions += [prediction_row(row.name, split, lesion, value) for split in splits_that_hold_it_out]
    return EntryRecord(row=row, predictions=predictions)
