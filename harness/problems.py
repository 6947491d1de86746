"""A problem: something wrong with the input, which must be corrected before a command can go on."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

OTHER = "other"
"""The `kind` of a problem that has only a message and no kind of its own, such as a mistyped option."""


class Action(StrEnum):
    """What a user can do about a problem or a doubt."""

    CORRECT_TABLE = "correct the table"
    REPLACE_FILE = "replace the file"
    SET_KEY = "set a key of the benchmark file"
    ADD_TO_KEY = "add a value to a list in the benchmark file"
    REMOVE_FROM_KEY = "remove a value from a list in the benchmark file"


@dataclass(frozen=True)
class Remedy:
    """One way to settle a problem, such as `Remedy(Action.ADD_TO_KEY, "label.positive", "M1")`."""

    action: Action
    key: str | None = None
    """A key of the benchmark file. A key inside a TOML table is written with a dot, as in `label.positive`."""
    value: str | None = None
    """None where only the user knows the right value."""


CORRECT_TABLE = Remedy(Action.CORRECT_TABLE)
REPLACE_FILE = Remedy(Action.REPLACE_FILE)


def exclude_patient(patient: str) -> Remedy:
    return Remedy(Action.ADD_TO_KEY, "exclude_patients", patient)


@dataclass(frozen=True)
class Problem:
    """What is wrong, where it is, and the ways to settle it."""

    kind: str
    """A few words that are the same for every problem of this sort, such as "unknown label"."""
    message: str
    """The whole problem in words, with its place and how to correct it. It may quote a cell, so it is private."""
    file: Path | None = None
    patient: str | None = None
    row: int | None = None
    """The table's row, as a spreadsheet program numbers it."""
    column: str | None = None
    """The column's title."""
    remedies: tuple[Remedy, ...] = ()

    def __str__(self) -> str:
        return self.message
