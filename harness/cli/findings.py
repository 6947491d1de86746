"""What `check` has found, as lines for a terminal."""

from collections.abc import Iterator

from harness.commands.check import Findings
from harness.commands.cohort_summary import CohortSummary, ColumnSummary
from harness.doubts import count_doubts
from harness.wording import count, some_of

CATEGORIES_SHOWN = 6


def findings_lines(findings: Findings) -> Iterator[str]:
    """The lines for the summary and the notes. Problems are left out, since all commands report them in one way."""
    yield from _summary_lines(findings.summary)
    for note in _notes(findings):
        yield f"Note: {note}"
    if findings.contact_sheet:
        yield f"Look at every outline in {findings.contact_sheet}"


def _summary_lines(summary: CohortSummary) -> Iterator[str]:
    patients = count(summary.patients, "patient")
    if summary.positives is not None:
        patients += f", {summary.positives} positive"
    yield f"{summary.name}: {patients}; {count(summary.lesions, 'lesion')}."
    for reason, excluded in summary.exclusions.items():
        yield f"  left out: {count(excluded, 'patient')} ({reason})"
    if summary.lesions_without_mask is not None:
        yield f"  without a mask: {count(summary.lesions_without_mask, 'lesion')}"
    for column in summary.columns:
        yield f"  {column.title}: {_values_of(column)}; {column.missing} missing"
    for endpoint in summary.endpoints:
        followed_up = count(endpoint.followed_up, "patient")
        yield f"  {endpoint.title}: the event happened to {endpoint.events} of {followed_up} with follow-up"
    if summary.feature_columns:
        yield f"  {count(summary.feature_columns, 'feature column')}"


def _values_of(column: ColumnSummary) -> str:
    if column.numbers:
        return f"numbers from {column.numbers.lowest:g} to {column.numbers.highest:g}"
    categories = some_of([repr(category) for category in column.categories], most=CATEGORIES_SHOWN)
    return f"categories {categories or '(none)'}"


def _notes(findings: Findings) -> Iterator[str]:
    """The findings that the user should know of, although they would not stop a run."""
    for doubt in findings.doubts:
        if not (doubt.stops or doubt.accepted):
            yield f"{doubt.message}."
    for doubts_of_a_kind in count_doubts(findings.doubts):
        if doubts_of_a_kind.accepted:
            yield doubts_of_a_kind.sentence()
    if findings.summary.positives is None:
        yield "There is no [label], so the cohort serves only `predict` and `features`."
    if findings.suspicious_outlines:
        yield f"Suspicious outlines, first on the contact sheet: {count(findings.suspicious_outlines, 'lesion')}."
