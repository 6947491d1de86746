"""The cohort table, by label and by site."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from harness.privacy import LEAST_PATIENTS
from harness.report.document import privacy
from harness.report.document.blocks import Block, TableBlock
from harness.report.leaderboard import p_text
from harness.results import withheld
from harness.results.records import CohortRecord, PatientRecord, by_site
from harness.stats.groups import GroupTest, compare_counts, compare_numbers

Groups = Mapping[str, Sequence[int]]
CohortVariable = tuple[str, list[Any]]
WITHHELD = "withheld"


def blocks(cohort: CohortRecord, titles: Mapping[str, str]) -> Iterator[Block]:
    """`titles` are the user's own, for columns."""
    if not (tables := list(_tables(cohort, titles))):
        yield "There is nothing to tabulate: the cohort has no clinical columns, masks or sites."
        return
    yield (
        "Numbers are medians (quartiles), categories counts (% of the patients with a value). Where a patient has "
        "several lesions, the values are the largest one's (the first one's, without masks). The p-values are "
        f"descriptive and not corrected. Values that fewer than {LEAST_PATIENTS} patients share are pooled, as are "
        f"all but the {privacy.MOST_CATEGORIES} commonest, and summaries of fewer than {LEAST_PATIENTS} are withheld."
    )
    yield from tables
    if identifiers := [titles.get(name, name) for name in withheld.identifiers(cohort)]:
        yield (
            f"Names, dates or hospital numbers seem to be in: {', '.join(identifiers)}. Their values are withheld, and "
            "so is the formula, nomogram and calculator of any model that uses them."
        )


def _tables(cohort: CohortRecord, titles: Mapping[str, str]) -> Iterator[TableBlock]:
    everyone, internal, external = cohort.patients, cohort.group(external=False), cohort.group(external=True)
    identifiers = withheld.identifiers(cohort)
    for name, who, patients in (("cohort", "Cross-validated", internal), ("external", "External", external)):
        if patients and (variables := _variables(patients, titles, identifiers)):
            classes = enumerate(("Negative", "Positive"))
            groups = {title: [i for i, p in enumerate(patients) if p.label == label] for label, title in classes}
            yield _table(f"{name}_by_label", f"{who} patients by label.", variables, groups, with_all=True)
    if len(sites := by_site(everyone)) > 1:
        label = ("Label", ["positive" if patient.label else "negative" for patient in everyone])
        sites = {site + ", external" * any(p.site == site for p in external): who for site, who in sites.items()}
        variables = [label, *_variables(everyone, titles, identifiers)]
        yield _table("cohort_by_site", "All included patients by site.", variables, sites)


def _variables(
    patients: Sequence[PatientRecord], titles: Mapping[str, str], identifiers: Collection[str]
) -> list[CohortVariable]:
    measured = {
        "Largest diameter (mm)": [p.diameter_mm for p in patients],
        "Volume (ml)": [p.volume_ml for p in patients],
    }
    found: list[CohortVariable] = [(title, values) for title, values in measured.items() if any(values)]
    if any(patient.lesions > 1 for patient in patients):
        found.append(("Lesions", ["one" if patient.lesions == 1 else "several" for patient in patients]))
    for name in patients[0].clinical:
        values = [None if isinstance(v := p.clinical[name], float) and not isfinite(v) else v for p in patients]
        is_code = len(set(values) - {None}) <= 2  # such as 0/1, of which a median says little
        if is_code or name in identifiers:  # As categories, an identifier's values are all pooled.
            values = [f"{v:.15g}" if isinstance(v, int | float) else v for v in values]
        found.append((titles.get(name, name), values))
    return found


def _table(
    name: str, caption: str, variables: Sequence[CohortVariable], groups: Groups, with_all: bool = False
) -> TableBlock:
    everyone = [index for group in groups.values() for index in group]
    shown = {"All": everyone, **groups} if with_all else groups
    rows = []
    for title, values in variables:
        is_category = any(isinstance(value, str) for value in values)
        values = privacy.pooled(values) if is_category else values
        known = {key: [values[i] for i in group if values[i] is not None] for key, group in shown.items()}
        lines, verdict = (_categories if is_category else _numbers)(list(known.values()), [known[g] for g in groups])
        lines.append(["missing", *(len(group) - len(known[key]) for key, group in shown.items())])
        for index, line in enumerate(lines if None in values else lines[:-1]):
            rows.append(["", *line, "", ""] if index else [title, *line, *(verdict or (None, None))])
    header = ["Variable", "Value", *(f"{key} (n = {len(group)})" for key, group in shown.items()), "Test", "p"]
    return TableBlock(name, caption, header, rows, {"p": lambda p: "" if p == "" else p_text(p)})


def _numbers(shown: list[list[Any]], tested: list[list[Any]]) -> tuple[list[list[Any]], GroupTest | None]:
    def summary(values: list[float]) -> str | None:
        if len(values) < LEAST_PATIENTS:
            return WITHHELD if values else None
        quartiles = np.percentile(values, [25, 50, 75])
        low, median, high = (np.format_float_positional(q, 4, fractional=False, trim="-") for q in quartiles)
        return f"{median} ({low} to {high})"

    return [["median", *map(summary, shown)]], compare_numbers([np.array(group, dtype=float) for group in tested])


def _categories(shown: list[list[Any]], tested: list[list[Any]]) -> tuple[list[list[Any]], GroupTest | None]:
    def share(level: str, values: list[str]) -> str | None:
        if len(values) < LEAST_PATIENTS:
            return WITHHELD if values else None
        return f"{values.count(level)} ({values.count(level) / len(values):.0%})"

    levels = sorted({value for group in tested for value in group}, key=lambda v: (v == privacy.OTHER, v))
    verdict = compare_counts(np.array([[group.count(level) for group in tested] for level in levels]))
    return [[level, *(share(level, group) for group in shown)] for level in levels], verdict
