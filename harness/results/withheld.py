"""Applies `harness/privacy.py` to the parts of a run's records from which `results.json` is made."""

from collections.abc import Collection
from typing import TypeVar

from harness.privacy import look_serial, public_reason
from harness.results.records import CohortRecord, EntryRecord
from harness.results.schema import External, Performance, Results, SiteResults, UnscoredRow

Rows = TypeVar("Rows", Results, External, SiteResults)


def identifiers(cohort: CohortRecord) -> list[str]:
    """The columns that look like names or hospital numbers. Earlier releases did not record them."""
    if cohort.identifiers is not None:
        return cohort.identifiers
    found = []
    for column in cohort.patients[0].clinical:
        values = {patient.clinical[column] for patient in cohort.patients}
        if look_serial([value for value in values if isinstance(value, float) and value == value]):
            found.append(column)
    return found


def without_error_text(entry: EntryRecord) -> EntryRecord:
    """Earlier releases stored an exception's message in the row, from where it would be published again."""
    if not (isinstance(entry.row, UnscoredRow) and entry.row.status == "failed"):
        return entry
    row = entry.row.model_copy(update={"reason": public_reason(entry.row.reason)})
    return entry.model_copy(update={"row": row})


def without_private_thresholds(results: Results, cohort: CohortRecord) -> Results:
    """A score's threshold is in its columns' own unit, so that of a hospital number can be a patient's number."""
    columns = set(identifiers(cohort))
    names = [row.name for row in results.scored if not row.fitted and not columns.isdisjoint(row.settings)]
    if not names:
        return results
    results = _without_thresholds(results, names)
    if not results.external:
        return results
    sites = [_without_thresholds(site, names) for site in results.external.sites]
    external = _without_thresholds(results.external, names).model_copy(update={"sites": sites})
    return results.model_copy(update={"external": external})


def _without_thresholds(table: Rows, names: Collection[str]) -> Rows:
    rows = []
    for row in table.entries:
        is_private = isinstance(row, Performance) and row.name in names
        rows.append(row.model_copy(update={"threshold": None}) if is_private else row)
    return table.model_copy(update={"entries": rows})
