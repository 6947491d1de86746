"""Failures that are reported in words, without a traceback."""

from collections.abc import Iterable
from pathlib import Path

from harness.problems import OTHER, Problem

CODE_NOT_KEPT = (
    "Compiled code cannot be kept, so it is compiled again each time. "
    "Set MVI_ZOO_COMPILED to a folder that you may write to, on a disk that has room."
)
"""A job writes this into its log, and the command repeats it to the user."""


class InputError(Exception):
    """A user's mistake. It stops the command.

    `details` has each problem with its kind and place, and `problems` has their messages.
    """

    def __init__(self, problems: str | Problem | Iterable[str | Problem]) -> None:
        if isinstance(problems, str | Problem):
            problems = [problems]
        by_message: dict[str, Problem] = {}
        for problem in problems:
            by_message.setdefault(str(problem), as_problem(problem))
        self.details = list(by_message.values())
        self.problems = list(by_message)
        super().__init__("\n".join(self.problems))


def as_problem(problem: str | Problem) -> Problem:
    """A plain sentence becomes a problem of the kind `OTHER`."""
    if isinstance(problem, Problem):
        return problem
    return Problem(OTHER, problem)


class Cancelled(Exception):
    """The caller has cancelled the command. What had finished is kept."""


class EntryUnavailable(Exception):
    """Something that one entry needs is not available. That entry fails; the others go on."""


class EntryFailed(Exception):
    """The one entry that a command is about has failed."""

    def __init__(self, entry: str, reason: str, log: Path | None = None) -> None:
        self.reason = reason
        self.log = log
        message = f"{entry} failed: {reason}"
        if log:
            message += f" (log: {log})"
        super().__init__(message)
