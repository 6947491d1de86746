"""Takes out of a run's records and results what could identify a patient, by the rules of `harness/privacy.py`."""

from collections.abc import Collection
from math import isnan
from typing import TypeVar

from harness.privacy import look_like_serial_numbers, public_reason
from harness.results.records import CohortRecord, EntryRecord
from harness.results.schema import ExternalValidation, Performance, Results, SiteResults, UnscoredRow

TableOfRows = TypeVar("TableOfRows", Results, ExternalValidation, SiteResults)


def identifying_columns(cohort: CohortRecord) -> list[str]:
    """The columns that look like names or hospital numbers.

    Earlier releases did not record them, so in their runs they are guessed from the values.
    """
    if cohort.identifiers is not None:
        return cohort.identifiers
    serial_columns = []
    for column in cohort.patients[0].clinical:
        values = {patient.clinical[column] for patient in cohort.patients}
        numbers = [value for value in values if isinstance(value, float) and not isnan(value)]
        if look_like_serial_numbers(numbers):
            serial_columns.append(column)
    return serial_columns


def without_error_text(entry: EntryRecord) -> EntryRecord:
    """Removes the message of the exception from a failed row, since it may quote a patient's values.

    Earlier releases stored that message in the row, from where it would be published again.
    """
    if not (isinstance(entry.row, UnscoredRow) and entry.row.status == "failed"):
        return entry
    row = entry.row.model_copy(update={"reason": public_reason(entry.row.reason)})
    return entry.model_copy(update={"row": row})


def without_private_thresholds(results: Results, cohort: CohortRecord) -> Results:
    """Removes the threshold of each score that is made from an identifying column.

    A score's threshold is in the unit of its columns. So the threshold of a hospital number can be a patient's number.
    """
    private_columns = set(identifying_columns(cohort))
    scores = [row for row in results.scored_rows if not row.fitted]
    # The settings of a score are its columns.
    private_rows = [row.name for row in scores if private_columns.intersection(row.settings)]
    if not private_rows:
        return results
    results = _without_thresholds(results, private_rows)
    if not results.external:
        return results
    sites = [_without_thresholds(site, private_rows) for site in results.external.sites]
    external = _without_thresholds(results.external, private_rows).model_copy(update={"sites": sites})
    return results.model_copy(update={"external": external})


def _without_thresholds(table: TableOfRows, private_rows: Collection[str]) -> TableOfRows:
    rows = []
    for row in table.entries:
        is_private = isinstance(row, Performance) and row.name in private_rows
        rows.append(row.model_copy(update={"threshold": None}) if is_private else row)
    return table.model_copy(update={"entries": rows})
