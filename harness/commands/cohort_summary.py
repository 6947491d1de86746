"""How a table was understood, for its author to compare with what they know."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from harness.cohort.model import Cohort


class ValueRange(NamedTuple):
    """The extremes of a column of numbers."""

    lowest: float
    highest: float


@dataclass(frozen=True)
class ColumnSummary:
    """What one clinical, size or score column was read as."""

    title: str
    numbers: ValueRange | None
    """None where no cell was read as a number."""
    categories: list[str]
    missing: int


@dataclass(frozen=True)
class EndpointSummary:
    """The follow-up for one survival endpoint, counted in patients."""

    title: str
    events: int
    followed_up: int


@dataclass(frozen=True)
class CohortSummary:
    """The counts of a cohort, and what its columns were read as."""

    name: str
    patients: int
    positives: int | None
    """None where the benchmark has no label."""
    lesions: int
    exclusions: dict[str, int]
    """The patients who were left out, by reason."""
    lesions_without_mask: int | None
    """None unless the benchmark allows lesions without a mask, with `masks = "partial"`."""
    columns: list[ColumnSummary]
    endpoints: list[EndpointSummary]
    feature_columns: int


def summarise(cohort: Cohort) -> CohortSummary:
    benchmark = cohort.benchmark
    lesions_without_mask = sum(1 for lesion in cohort.lesions if not lesion.masks)
    return CohortSummary(
        name=benchmark.name,
        patients=len(cohort.patients),
        positives=sum(cohort.labels.values()) if benchmark.label else None,
        lesions=len(cohort.lesions),
        exclusions=dict(cohort.exclusions),
        lesions_without_mask=lesions_without_mask if benchmark.masks == "partial" else None,
        columns=[_summarise_column(cohort, title) for title in _column_titles(cohort)],
        endpoints=[_summarise_endpoint(cohort, endpoint.title) for endpoint in benchmark.survival],
        feature_columns=len(cohort.lesions[0].features) if cohort.lesions else 0,
    )


def _column_titles(cohort: Cohort) -> list[str]:
    """The clinical columns, and then those of the size and the scores."""
    if not cohort.lesions:
        return []
    return list(dict.fromkeys([*cohort.benchmark.clinical_columns, *cohort.lesions[0].comparator_values]))


def _summarise_column(cohort: Cohort, title: str) -> ColumnSummary:
    values = [lesion.value(title) for lesion in cohort.lesions]
    numbers = [value for value in values if isinstance(value, float) and not math.isnan(value)]
    texts = [value for value in values if isinstance(value, str)]
    return ColumnSummary(
        title=title,
        numbers=ValueRange(min(numbers), max(numbers)) if numbers else None,
        categories=sorted(set(texts)),
        missing=len(values) - len(numbers) - len(texts),
    )


def _summarise_endpoint(cohort: Cohort, title: str) -> EndpointSummary:
    first_lesions = [lesions[0] for lesions in cohort.patients.values()]  # A patient's rows agree on follow-up.
    follow_ups = [lesion.survival[title] for lesion in first_lesions if title in lesion.survival]
    events = sum(1 for follow_up in follow_ups if follow_up.event)
    return EndpointSummary(title, events, followed_up=len(follow_ups))
