"""Doubts: things in a cohort that may make a number wrong, and that only its owner can judge.

A problem (`InputError`) must always be mended. A doubt may be accepted in the benchmark file, and is then counted
wherever the numbers appear.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.config import Strict
from harness.problems import Remedy
from harness.wording import count, some_of


@dataclass(frozen=True)
class DoubtKind:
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
    """About a patient, a column, a patient's value in a column or, with neither, the whole cohort."""

    kind: DoubtKind
    message: str
    """For the terminal alone: the file, the row, the cause and how to mend it. How to accept it is added later."""
    patient: str | None = None
    column: str | None = None
    row: int | None = None
    """Of the table, where the doubt is about one of the patient's lesions."""
    accepted: bool = False
    remedies: tuple[Remedy, ...] = ()
    """The ways to mend it. Accepting it is always one more."""

    @property
    def stops(self) -> bool:
        return self.kind.stops and not self.accepted


class DoubtCount(Strict):
    """The doubts of one kind, without ids, as results and bundles store them."""

    kind: str
    summary: str
    accepted: bool
    patients: int
    columns: list[str]

    def __str__(self) -> str:
        about = [some_of(self.columns), count(self.patients, "patient") if self.patients else ""]
        details = "; ".join(filter(None, about))
        return f"{'accepted' if self.accepted else 'doubtful'}: {self.summary}" + (f" ({details})" if details else "")

    def sentence(self) -> str:
        return f"{str(self)[0].upper()}{str(self)[1:]}."


def count_doubts(doubts: Iterable[Doubt]) -> list[DoubtCount]:
    """The accepted come first, since they would have stopped the command."""
    groups: dict[tuple[bool, str, str], list[Doubt]] = {}
    for doubt in doubts:
        groups.setdefault((not doubt.accepted, doubt.kind.name, doubt.kind.summary), []).append(doubt)
    return [
        DoubtCount(
            kind=name,
            summary=summary,
            accepted=own[0].accepted,
            patients=len({doubt.patient for doubt in own if doubt.patient}),
            columns=sorted({doubt.column for doubt in own if doubt.column}),
        )
        for (_, name, summary), own in sorted(groups.items())
    ]
