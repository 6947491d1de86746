"""Failures that are reported in words, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

CODE_NOT_KEPT = (
    "Compiled code cannot be kept, so it is compiled again each time. "
    "Set MVI_ZOO_COMPILED to a folder that you may write to, on a disk that has room."
)
"""A job writes this into its log, and the command repeats it to the user."""


class InputError(Exception):
    """A user's mistake. It stops the command."""

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(dict.fromkeys(problems))
        super().__init__("\n".join(self.problems))


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Adds those of an `InputError`, so that all can be listed at once."""
    try:
        yield
    except InputError as error:
        problems += error.problems


class EntryUnavailable(Exception):
    """Something that one entry needs cannot be had. That entry fails; the others go on."""


class EntryFailed(Exception):
    """The one entry that a command is about has failed."""

    def __init__(self, entry: str, reason: str, log: Path | None = None) -> None:
        self.reason, self.log = reason, log
        super().__init__(f"{entry} failed: {reason}" + (f" (log: {log})" if log else ""))
