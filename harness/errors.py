"""Failures that are reported in words, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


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
