"""Applies `harness/privacy.py` to what the report takes from a run's private records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from harness.files import read_json
from harness.formula import Formula
from harness.privacy import PrivateValues, shared_texts, without_paths
from harness.results.folder import StoredRun
from harness.results.records import CohortRecord
from harness.results.withheld import identifying_columns

MOST_CATEGORIES = 8
OTHER_VALUES = "(other values)"
RARE_VALUE = "(a rare value)"

PublicName = Callable[[str], str]
"""Gives the name under which the report may show a column, a feature or a `column=category`."""


def pool_rare_values(values: Sequence[str | None]) -> list[str | None]:
    """Replaces rare values by `OTHER_VALUES`. Of the values that enough patients share, only the commonest are kept."""
    common_values = shared_texts(values)[:MOST_CATEGORIES]
    return [value if value is None or value in common_values else OTHER_VALUES for value in values]


def uses_an_identifier(run: StoredRun, formula: Formula) -> bool:
    """Whether a formula reads a number that identifies a patient, such as a hospital number.

    Such a formula must be hidden: the number's typical value and axis ticks would appear in the formula, the nomogram
    and the calculator.
    """
    private = _private_values(run)
    numeric_terms = [term for term in formula.inputs() if term.category is None]
    return any(
        private.names_an_identifier(term.column) or private.is_serial_number(term.typical) for term in numeric_terms
    )


def public_names(run: StoredRun) -> PublicName:
    """Makes the function through which every name from the entries' records must pass before it is shown.

    It hides rare categories and paths, and applies the user's titles. The records write a category as `column=value`
    with the value in lower case, and the function gives it the table's spelling again.
    """
    patients = run.cohort.patients
    columns = list(patients[0].clinical)
    common_categories = set()
    for column in columns:
        values = [patient.clinical[column] for patient in patients]
        common_categories |= {f"{column}={value}" for value in shared_texts(values)}
    private = _private_values(run)

    def public_category(column: str, value: str) -> str:
        title = run.titles.get(column, column)
        spelling = run.cohort.spellings.get(column, {}).get(value, value)
        is_common = f"{column}={spelling}" in common_categories
        return f"{title}={spelling if is_common else RARE_VALUE}"

    @cache
    def public_name(name: str) -> str:
        if name in columns or name in run.titles:  # A unit such as (/nl) is no path.
            return run.titles.get(name, name)
        for column in columns:
            if name.startswith(f"{column}="):
                return public_category(column, name.removeprefix(f"{column}="))
        return without_paths(private.redact(name, RARE_VALUE))

    return public_name


def _private_values(run: StoredRun) -> PrivateValues:
    """Collects what the report must not show: the patients' IDs, and the rare or identifying clinical values."""
    cohort = run.cohort
    cells_by_column = {column: _cells(cohort, column) for column in cohort.patients[0].clinical}
    patient_ids = [patient.patient for patient in cohort.patients]
    images = {image for row in run.rows for image in row.images}
    return PrivateValues(
        cells_by_column, identifying_columns(cohort), patient_ids, titles=_feature_names(run), images=images
    )


def _cells(cohort: CohortRecord, column: str) -> list[tuple[str, float | str | None]]:
    """Gives every value of a clinical column, each with the ID of its patient.

    The record has only the values of each patient's largest lesion. The categories of the other lesions are taken
    from `cohort.spellings`, and get an empty ID.
    """
    cells = [(patient.patient, patient.clinical[column]) for patient in cohort.patients]
    recorded_values = {value for _, value in cells}
    spellings = cohort.spellings.get(column, {}).values()
    cells += [("", spelling) for spelling in spellings if spelling not in recorded_values]
    return cells


def _feature_names(run: StoredRun) -> Iterator[str]:
    """Gives the names of the cohort's and the entries' features, from the stored files of their statistics."""
    keys = set(run.cohort.feature_sets)
    for entry in run.entries.values():
        keys.update(entry.feature_sets)
    for key in keys:
        with suppress(FileNotFoundError):
            yield from read_json(run.association_path(key))
