"""Applies `harness/privacy.py` to what the report takes from a run's private records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from harness.files import read_json
from harness.formula import Formula
from harness.privacy import PrivateValues, shared_texts, without_paths
from harness.results.folder import StoredRun
from harness.results.withheld import identifiers

MOST_CATEGORIES = 8
OTHER = "(other values)"
RARE = "(a rare value)"


def pooled(values: Sequence[str | None]) -> list[str | None]:
    shown = shared_texts(values)[:MOST_CATEGORIES]
    return [value if value is None or value in shown else OTHER for value in values]


def uses_an_identifier(run: StoredRun, formula: Formula) -> bool:
    """Its typical value and its ticks would show in the formula, the nomogram and the calculator."""
    private = _private_values(run)
    numbers = [term for term in formula.inputs() if term.category is None]
    return any(private.names_an_identifier(term.column) or private.is_serial_number(term.typical) for term in numbers)


def name_filter(run: StoredRun) -> Callable[[str], str]:
    """For the names in entries' records, where a category is `column=value` in lower case. It applies `run.titles`."""
    patients, spellings = run.cohort.patients, run.cohort.spellings
    texts = {column: [patient.clinical[column] for patient in patients] for column in patients[0].clinical}
    common = {f"{column}={value}" for column, values in texts.items() for value in shared_texts(values)}
    private = _private_values(run)

    @cache
    def shown(name: str) -> str:
        if name in texts or name in run.titles:  # A unit such as (/nl) is no path.
            return run.titles.get(name, name)
        column = next((column for column in texts if name.startswith(f"{column}=")), None)
        if column is None:
            return without_paths(private.hidden(name, RARE))
        value = name.removeprefix(f"{column}=")
        spelled, title = spellings.get(column, {}).get(value, value), run.titles.get(column, column)
        return f"{title}={spelled if f'{column}={spelled}' in common else RARE}"

    return shown


def _private_values(run: StoredRun) -> PrivateValues:
    patients = run.cohort.patients
    columns = {column: [(p.patient, p.clinical[column]) for p in patients] for column in patients[0].clinical}
    for column, cells in columns.items():
        # The record has the values of each patient's largest lesion. Other lesions' are known by their spellings.
        recorded = {value for _, value in cells}
        cells += [("", text) for text in run.cohort.spellings.get(column, {}).values() if text not in recorded]
    ids = [patient.patient for patient in patients]
    images = {image for row in run.rows for image in row.images}
    return PrivateValues(columns, identifiers(run.cohort), ids, titles=_feature_names(run), images=images)


def _feature_names(run: StoredRun) -> Iterator[str]:
    keys = {*run.cohort.feature_sets, *(key for entry in run.entries.values() for key in entry.feature_sets)}
    for key in keys:
        with suppress(FileNotFoundError):
            yield from read_json(run.association_path(key))
