"""How a command tells its caller what it is doing, and how the caller stops it.

A command never prints. It emits events, and whoever called it decides how to show them:

    cancel = threading.Event()
    with listening(print, cancel):
        harness.run("tumour_size")

The listener belongs to the calling thread, so it gets no events from a command in another thread.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import Cancelled

if TYPE_CHECKING:
    from harness.results.schema import Results, ScoredRow, UnscoredRow


class Event:
    """Something that happened in a command. `str(event)` says it in words."""


class Level(StrEnum):
    """How much a message matters."""

    INFO = "info"
    WARNING = "warning"
    """The command goes on, but the user should know this before they rely on its result."""
    ERROR = "error"
    """One part, such as an entry, has failed. The other parts go on."""


@dataclass(frozen=True)
class Message(Event):
    """A sentence for the user. It may name a patient, so it is private."""

    text: str
    level: Level = Level.INFO

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ActivityStarted(Event):
    """Work has begun that may be slow and has no measure of progress. Activities can be nested."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class ActivityEnded(Event):
    """The innermost activity is over, whether it succeeded or not."""

    name: str

    def __str__(self) -> str:
        return f"{self.name}: ended"


@dataclass(frozen=True)
class ActivityOutput(Event):
    """The latest line from a program that an activity runs, such as a container's build."""

    line: str

    def __str__(self) -> str:
        return self.line


class JobState(StrEnum):
    """The state of the jobs that share one title, and so one progress bar."""

    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True)
class Progress(Event):
    """How many of the tasks under one title are done. A task that is under way counts as a fraction."""

    title: str
    done: float
    total: int
    state: JobState

    def __str__(self) -> str:
        return f"{self.title}: {self.done / self.total:.0%} ({self.state})"


@dataclass(frozen=True)
class ProgressEnded(Event):
    """No job is running or waiting any more. Later `Progress` events begin anew."""

    def __str__(self) -> str:
        return "No job is running."


@dataclass(frozen=True)
class RowFinished(Event):
    """A leaderboard row is now in the run's folder. It may be that of an entry that has failed or was skipped."""

    benchmark: str
    row: "ScoredRow | UnscoredRow"
    """Its fields are those of `results.json`. Its AUC is final, but its rank and ties can still change."""
    results: "Results"
    """All that the folder holds so far."""
    folder: Path
    text: str
    """The row in one line."""

    def __str__(self) -> str:
        return self.text


class CommandWarning(UserWarning):
    """A command's warning, where its caller has given no listener."""


Listener = Callable[[Event], object]


def _as_python_warning(event: Event) -> None:
    """The default listener.

    It turns warnings and errors into Python warnings, so that they are seen, and drops the rest.
    """
    if isinstance(event, Message) and event.level is not Level.INFO:
        warnings.warn(event.text, CommandWarning, stacklevel=1)


_listener: ContextVar[Listener] = ContextVar("listener", default=_as_python_warning)
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


@contextmanager
def listening(listener: Listener | None, cancel: threading.Event | None = None) -> Iterator[None]:
    """Gives `listener` the events of the commands inside the block.

    Setting `cancel`, from the listener or from any thread, stops their jobs and makes them raise `Cancelled`.
    Where an argument is None, the value from an enclosing `listening` block still applies.
    """
    listener_token = _listener.set(_listener.get() if listener is None else listener)
    cancel_token = _cancel.set(cancel or _cancel.get())
    try:
        yield
    finally:
        _cancel.reset(cancel_token)
        _listener.reset(listener_token)


def emit(event: Event) -> None:
    listener = _listener.get()
    listener(event)


def inform(text: str) -> None:
    emit(Message(text, Level.INFO))


def warn(text: str) -> None:
    emit(Message(text, Level.WARNING))


def report_failure(text: str) -> None:
    emit(Message(text, Level.ERROR))


@contextmanager
def activity(name: str) -> Iterator[None]:
    """Emits `ActivityStarted` before the block, and `ActivityEnded` after it. It can also be used as a decorator."""
    emit(ActivityStarted(name))
    try:
        yield
    finally:
        emit(ActivityEnded(name))


def stop_if_cancelled() -> None:
    """Raises `Cancelled` if the caller has cancelled. Call this only where stopping leaves no file half written."""
    cancel = _cancel.get()
    if cancel is not None and cancel.is_set():
        raise Cancelled
