"""Doubts: things in a cohort that may make a number wrong, and that only its owner can judge.

A problem (`InputError`) must always be corrected. A doubt may be accepted in the benchmark file, and is then counted
wherever the numbers appear.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harness.config import Strict
from harness.problems import Remedy
from harness.wording import count, some_of


@dataclass(frozen=True)
class DoubtKind:
    """One sort of doubt. Each is defined beside the check that finds it."""

    name: str
    """A word or two, as written in `accept` and in `results.json`."""
    summary: str
    """For the leaderboard, the report and `predict`'s note. It is published, so it quotes no cell and no id."""
    stops: bool = False
    """Whether a doubt of this kind stops the command until it is accepted. Other doubts are only counted."""
    about_timing: bool = False
    """Whether it asks if a column was known before surgery. To accept it, `accept` needs only the column's title."""


@dataclass(frozen=True)
class Doubt:
    """A doubt about a patient, a column, or a patient's value in a column. With neither, it is about the cohort."""

    kind: DoubtKind
    message: str
    """The file, the row, the cause and how to correct it. The message is private. How to accept it is added later."""
    patient: str | None = None
    column: str | None = None
    row: int | None = None
    """The row of the table, where the doubt is about one of the patient's lesions."""
    accepted: bool = False
    remedies: tuple[Remedy, ...] = ()
    """The ways to correct the cause. Apart from these, the user can always accept the doubt."""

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
        """As in "doubtful: the mask has separate parts (3 patients)"."""
        verdict = "accepted" if self.accepted else "doubtful"
        details = []
        if self.columns:
            details.append(some_of(self.columns))
        if self.patients:
            details.append(count(self.patients, "patient"))
        if not details:
            return f"{verdict}: {self.summary}"
        return f"{verdict}: {self.summary} ({'; '.join(details)})"

    def sentence(self) -> str:
        """The same words with a capital letter and a full stop."""
        text = str(self)
        return f"{text[0].upper()}{text[1:]}."


def count_doubts(doubts: Iterable[Doubt]) -> list[DoubtCount]:
    """Counts the doubts of each kind. The accepted come first, since they would have stopped the command."""
    groups: dict[tuple[str, str, bool], list[Doubt]] = defaultdict(list)
    for doubt in doubts:
        groups[doubt.kind.name, doubt.kind.summary, doubt.accepted].append(doubt)
    counts = []
    for (kind, summary, accepted), group in groups.items():
        patients = {doubt.patient for doubt in group if doubt.patient}
        columns = sorted({doubt.column for doubt in group if doubt.column})
        counts.append(
            DoubtCount(kind=kind, summary=summary, accepted=accepted, patients=len(patients), columns=columns)
        )
    return sorted(counts, key=lambda counted: (not counted.accepted, counted.kind, counted.summary))
