"""The benchmark file's `accept`: which doubts its author has looked at and found harmless."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache

from harness.cohort.benchmark import as_toml
from harness.cohort.model import Cohort
from harness.cohort.spreadsheet.rows import normalised_text
from harness.doubts import Doubt, DoubtKind


def mark_accepted(doubts: Iterable[Doubt], accept: Sequence[str]) -> list[Doubt]:
    """An item is `KIND: PATIENT`, `KIND: COLUMN` or, for a question of timing, a bare title. `*` is any text."""
    items = [normalised_text(item) for item in accept]

    @cache
    def is_listed(kind: DoubtKind, subject: str) -> bool:
        parts = (item.partition(":") for item in items)
        patterns = [rest.strip() for name, _, rest in parts if name.strip() == normalised_text(kind.name)]
        patterns += items if kind.about_timing else []
        return any(
            normalised_text(subject) == pattern or fnmatchcase(normalised_text(subject), pattern)
            for pattern in patterns
        )

    return [
        replace(doubt, accepted=True) if any(is_listed(doubt.kind, s) for s in _subjects(doubt)) else doubt
        for doubt in doubts
    ]


def with_remedy(doubt: Doubt) -> str:
    """The message of a doubt that stops a command, with the line that settles it."""
    subject = _subjects(doubt)[0]
    item = subject if doubt.kind.about_timing else f"{doubt.kind.name}: {subject}".removesuffix(": ")
    condition = "it is truly known before surgery" if doubt.kind.about_timing else "it is right as it is"
    remedy = f"If {condition}, add {as_toml(item)} to `accept` in the benchmark file"
    if doubt.patient and not doubt.column:
        remedy += f"; to leave the patient out, add {as_toml(doubt.patient)} to `exclude_patients`"
    return f"{doubt.message}. {remedy}"


def declared_preoperative(cohort: Cohort) -> list[str]:
    """The items of `accept` that are titles of columns. The others may hold an id, and are never published."""
    first = cohort.lesions[0]
    titles = {normalised_text(title) for title in (*first.clinical, *first.features, *first.compared)}
    return [item for item in cohort.benchmark.accept if normalised_text(item) in titles]


def _subjects(doubt: Doubt) -> list[str]:
    return [subject for subject in (doubt.column, doubt.patient) if subject] or [""]
