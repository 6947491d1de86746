"""Which cells are empty, and what a label means."""

from collections.abc import Sequence

from harness.cohort.benchmark import Label
from harness.cohort.categories import canonical
from harness.errors import InputError

NA_SPELLINGS = ("", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>")
# Among categories, "-" often means negative.
NO_NUMBER = ("-", "--", "–", "—", "/", ".", "?")
NO_LABEL = "no label"


def label_meanings(label: Label, missing: Sequence[str]) -> dict[str, int | str]:
    """Each accepted spelling with its class, or with the reason it excludes the patient."""
    stated: dict[str, int | str] = {}
    for meaning, values in ((1, label.positive), (0, label.negative), ("excluded label", label.exclude)):
        for value in values:
            if not value.strip() and isinstance(meaning, int):
                raise InputError("[label]: an empty label cannot stand for a class")
            if stated.setdefault(canonical(value), meaning) != meaning:
                raise InputError(f"[label]: {value!r} is given two meanings")
    usual: dict[str, int | str] = dict.fromkeys(map(canonical, (*NA_SPELLINGS, *missing)), NO_LABEL)
    if not label.positive:
        usual = dict.fromkeys(("1", "yes", "true"), 1) | usual
    if not label.negative:
        usual = dict.fromkeys(("0", "no", "false"), 0) | usual
    return usual | stated
