"""The tables that describe the patients, by label and by site."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from harness.privacy import LEAST_PATIENTS
from harness.report.document import privacy
from harness.report.document.blocks import Block, TableBlock
from harness.report.leaderboard import p_text
from harness.results import withheld
from harness.results.records import CohortRecord, PatientRecord, positions_by_site
from harness.stats.groups import GroupTest, compare_counts, compare_numbers

WITHHELD = "withheld"
MOST_VALUES_OF_A_CODE = 2
"""A column with at most this many different numbers is shown as categories, since a median of 0s and 1s says little."""

PatientGroups = Mapping[str, Sequence[int]]
"""The positions of each group's patients, by the group's title."""


class CohortVariable(NamedTuple):
    """A variable with each patient's value: numbers, or else texts for categories. None where a value is missing."""

    title: str
    values: list[Any]


def blocks(cohort: CohortRecord, titles: Mapping[str, str]) -> Iterator[Block]:
    """Describes the patients. `titles` has the names that the user wants shown for some of the columns."""
    identifiers = withheld.identifying_columns(cohort)
    tables = list(_tables(cohort, titles, identifiers))
    if not tables:
        yield "There is nothing to tabulate: the cohort has no clinical columns, masks or sites."
        return
    yield (
        "Numbers are medians (quartiles), categories counts (% of the patients with a value). Where a patient has "
        "several lesions, the values are the largest one's (the first one's, without masks). The p-values are "
        f"descriptive and not corrected. Values that fewer than {LEAST_PATIENTS} patients share are pooled, as are "
        f"all but the {privacy.MOST_CATEGORIES} commonest, and summaries of fewer than {LEAST_PATIENTS} are withheld."
    )
    yield from tables
    if identifiers:
        columns = ", ".join(titles.get(column, column) for column in identifiers)
        yield (
            f"Names, dates or hospital numbers seem to be in: {columns}. Their values are withheld, and "
            "so is the formula, nomogram and calculator of any model that uses them."
        )


def _tables(cohort: CohortRecord, titles: Mapping[str, str], identifiers: Collection[str]) -> Iterator[TableBlock]:
    external_patients = cohort.select_patients(external=True)
    tables_by_label = (
        ("cohort_by_label", "Cross-validated patients by label.", cohort.select_patients(external=False)),
        ("external_by_label", "External patients by label.", external_patients),
    )
    for name, caption, patients in tables_by_label:
        variables = _variables(patients, titles, identifiers) if patients else []
        if variables:
            yield _table(name, caption, variables, _by_label(patients), with_total=True)

    sites = positions_by_site(cohort.patients)
    if len(sites) > 1:
        external_sites = {patient.site for patient in external_patients}
        groups = {f"{site}, external" if site in external_sites else site: members for site, members in sites.items()}
        labels = ["positive" if patient.label else "negative" for patient in cohort.patients]
        variables = [CohortVariable("Label", labels), *_variables(cohort.patients, titles, identifiers)]
        yield _table("cohort_by_site", "All included patients by site.", variables, groups, with_total=False)


def _by_label(patients: Sequence[PatientRecord]) -> PatientGroups:
    return {
        "Negative": [index for index, patient in enumerate(patients) if patient.label == 0],
        "Positive": [index for index, patient in enumerate(patients) if patient.label == 1],
    }


def _variables(
    patients: Sequence[PatientRecord], titles: Mapping[str, str], identifiers: Collection[str]
) -> list[CohortVariable]:
    """Lists what the masks measure, the number of lesions where it varies, and the clinical columns."""
    measurements = [
        CohortVariable("Largest diameter (mm)", [patient.diameter_mm for patient in patients]),
        CohortVariable("Volume (ml)", [patient.volume_ml for patient in patients]),
    ]
    variables = [variable for variable in measurements if any(variable.values)]
    if any(patient.lesions > 1 for patient in patients):
        lesions = ["one" if patient.lesions == 1 else "several" for patient in patients]
        variables.append(CohortVariable("Lesions", lesions))
    for column in patients[0].clinical:
        values = [_none_if_not_finite(patient.clinical[column]) for patient in patients]
        is_code = len(set(values) - {None}) <= MOST_VALUES_OF_A_CODE
        if is_code or column in identifiers:  # Texts are categories, so an identifier's rare values get pooled.
            values = [f"{value:.15g}" if isinstance(value, int | float) else value for value in values]
        variables.append(CohortVariable(titles.get(column, column), values))
    return variables


def _none_if_not_finite(value: float | str | None) -> float | str | None:
    if isinstance(value, float) and not isfinite(value):
        return None
    return value


def _table(
    name: str, caption: str, variables: Sequence[CohortVariable], groups: PatientGroups, *, with_total: bool
) -> TableBlock:
    """Tabulates the variables with a column for each group, and a test of the difference between the groups."""
    columns = groups
    if with_total:
        everyone = [index for members in groups.values() for index in members]
        columns = {"All": everyone, **groups}
    rows = []
    for variable in variables:
        rows += _variable_rows(variable, columns, tested_groups=list(groups))
    header = ["Variable", "Value", *(f"{title} (n = {len(members)})" for title, members in columns.items())]
    return TableBlock(name, caption, [*header, "Test", "p"], rows, formats={"p": _p_cell})


def _p_cell(p_value: float | str) -> str:
    """Formats a p-value. A text is returned unchanged: every row of a variable but its first has "" in this column."""
    return p_value if isinstance(p_value, str) else p_text(p_value)


def _variable_rows(variable: CohortVariable, columns: PatientGroups, tested_groups: Sequence[str]) -> list[list[Any]]:
    """Gives a row for the median or for each category, and one for missing values if there are any."""
    is_categorical = any(isinstance(value, str) for value in variable.values)
    values = privacy.pool_rare_values(variable.values) if is_categorical else variable.values
    values_by_column: dict[str, list[Any]] = {}
    for title, members in columns.items():
        values_by_column[title] = [values[index] for index in members if values[index] is not None]
    shown_values = list(values_by_column.values())
    tested_values = [values_by_column[title] for title in tested_groups]
    if is_categorical:
        summaries, test = _summarise_categories(shown_values, tested_values)
    else:
        summaries, test = _summarise_numbers(shown_values, tested_values)
    if None in values:
        missing_counts = [len(members) - len(values_by_column[title]) for title, members in columns.items()]
        summaries.append(["missing", *missing_counts])

    first, *further = summaries
    test_cells = [test.test, test.p] if test else [None, None]
    return [[variable.title, *first, *test_cells], *(["", *summary, "", ""] for summary in further)]


def _summarise_numbers(
    shown_groups: Sequence[list[float]], tested_groups: Sequence[list[float]]
) -> tuple[list[list[Any]], GroupTest | None]:
    """Gives one row with each group's median and quartiles, and the test between the groups."""
    row = ["median", *(_median_cell(values) for values in shown_groups)]
    return [row], compare_numbers([np.array(values, dtype=float) for values in tested_groups])


def _summarise_categories(
    shown_groups: Sequence[list[str]], tested_groups: Sequence[list[str]]
) -> tuple[list[list[Any]], GroupTest | None]:
    """Gives a row for each category with its count in each group, and the test between the groups."""
    distinct = {value for values in tested_groups for value in values}
    categories = sorted(distinct, key=lambda category: (category == privacy.OTHER_VALUES, category))
    rows = []
    counts = []
    for category in categories:
        rows.append([category, *(_count_cell(category, values) for values in shown_groups)])
        counts.append([values.count(category) for values in tested_groups])
    return rows, compare_counts(np.array(counts))


def _median_cell(values: Sequence[float]) -> str | None:
    if len(values) < LEAST_PATIENTS:
        return WITHHELD if values else None
    quartiles = np.percentile(values, [25, 50, 75])
    low, median, high = (np.format_float_positional(value, 4, fractional=False, trim="-") for value in quartiles)
    return f"{median} ({low} to {high})"


def _count_cell(category: str, values: Sequence[str]) -> str | None:
    if len(values) < LEAST_PATIENTS:
        return WITHHELD if values else None
    patients = values.count(category)
    return f"{patients} ({patients / len(values):.0%})"
