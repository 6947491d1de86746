"""The benchmark file's `accept`: which doubts its author has looked at and found harmless."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from harness.cohort.benchmark import as_toml
from harness.cohort.model import Cohort
from harness.cohort.spreadsheet.rows import normalised_text
from harness.doubts import Doubt, DoubtKind
from harness.problems import Action, Problem, Remedy, exclude_patient


def mark_accepted(doubts: Iterable[Doubt], accept: Sequence[str]) -> list[Doubt]:
    """The same doubts, with those that `accept` lists marked as accepted.

    An item is `KIND: PATIENT`, `KIND: COLUMN` or, for a doubt whether a column is known before surgery, a bare title.
    `*` matches any text.
    """
    items = [normalised_text(item) for item in accept]

    @cache
    def is_listed(kind: DoubtKind, subject: str) -> bool:
        name = normalised_text(subject)
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in _accepted_subjects(kind, items))

    marked = []
    for doubt in doubts:
        if any(is_listed(doubt.kind, subject) for subject in _subjects(doubt)):
            marked.append(replace(doubt, accepted=True))
        else:
            marked.append(doubt)
    return marked


def problem_from_doubt(doubt: Doubt, table: Path | None = None) -> Problem:
    """The problem by which a doubt stops a command. It adds how to accept the doubt, in words and as a remedy.

    `table` is the file that the doubt's row and column refer to.
    """
    item = _item_that_accepts(doubt)
    condition = "it is truly known before surgery" if doubt.kind.about_timing else "it is right as it is"
    advice = f"If {condition}, add {as_toml(item)} to `accept` in the benchmark file"
    remedies = [*doubt.remedies, Remedy(Action.ADD_TO_KEY, "accept", item)]
    if doubt.patient and not doubt.column:
        advice += f"; to leave the patient out, add {as_toml(doubt.patient)} to `exclude_patients`"
        if exclude_patient(doubt.patient) not in remedies:
            remedies.append(exclude_patient(doubt.patient))
    return Problem(
        doubt.kind.name,
        f"{doubt.message}. {advice}",
        file=table,
        patient=doubt.patient,
        row=doubt.row,
        column=doubt.column,
        remedies=tuple(remedies),
    )


def declared_preoperative(cohort: Cohort) -> list[str]:
    """The items of `accept` that are titles of columns. The others may hold an id, and are never published."""
    lesion = cohort.lesions[0]
    titles = {normalised_text(title) for title in (*lesion.clinical, *lesion.features, *lesion.comparator_values)}
    return [item for item in cohort.benchmark.accept if normalised_text(item) in titles]


def _accepted_subjects(kind: DoubtKind, items: Sequence[str]) -> list[str]:
    """The patterns of the patients and columns for which the items accept this kind of doubt."""
    patterns = []
    for item in items:
        kind_name, _, subject = item.partition(":")
        if kind_name.strip() == normalised_text(kind.name):
            patterns.append(subject.strip())
    if kind.about_timing:
        patterns += items
    return patterns


def _item_that_accepts(doubt: Doubt) -> str:
    """The text to add to `accept`, such as `far speck: case-003`."""
    subject = _subjects(doubt)[0]
    if doubt.kind.about_timing:
        return subject
    return f"{doubt.kind.name}: {subject}".removesuffix(": ")


def _subjects(doubt: Doubt) -> list[str]:
    """The column and the patient that the doubt is about. A doubt about the whole cohort has one empty subject."""
    subjects = [subject for subject in (doubt.column, doubt.patient) if subject]
    return subjects or [""]
