"""Doubts: things in a cohort that may make a number wrong, and that only its owner can judge.

A problem (`InputError`) must always be mended. A doubt may be accepted in the benchmark file, and is then counted
wherever the numbers appear.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    """A word or two, as written in `accept` and in `results.json`."""
    summary: str
    """For the leaderboard, the report and `predict`'s note. It is published, so it quotes no cell and no id."""
    stops: bool = False
    """Whether the numbers are wrong unless the owner knows better. Other doubts are only counted."""
    about_timing: bool = False
    """Whether it asks if a column was known before surgery. The column's bare title under `accept` says so."""


@dataclass(frozen=True)
class Doubt:
    """About one patient, one column or, with neither, the whole cohort."""

    kind: Kind
    message: str
    """For the terminal alone: the file, the row, the cause and how to mend it. How to accept it is added later."""
    patient: str | None = None
    column: str | None = None
