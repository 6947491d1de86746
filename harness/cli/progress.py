"""The progress of jobs: as bars on a terminal, and as occasional lines in a log file."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import rich.progress
from rich.console import Console

from harness.events import JobState, Progress
from harness.wording import duration

FIRST_ESTIMATE_AFTER_S = 10
LINE_EVERY_S = 60
PACE_MEASURED_OVER_S = 600
"""A bar estimates its speed over this many seconds, which is long enough for several folds of a network."""


class ProgressBars:
    """One bar for each title, redrawn in place."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._display: rich.progress.Progress | None = None
        self._bars: dict[str, rich.progress.TaskID] = {}

    @property
    def titles(self) -> list[str]:
        return list(self._bars)

    def show(self, event: Progress) -> None:
        if self._display is None:
            self._display = self._start_display()
        if event.title not in self._bars:
            self._bars[event.title] = self._display.add_task(event.title, total=event.total, start=False)
        bar = self._bars[event.title]
        self._display.update(bar, completed=event.done, total=event.total)
        if event.state is JobState.FAILED:
            self._display.update(bar, description=f"{event.title} (failed)")
            self._display.stop_task(bar)
        elif event.state is not JobState.WAITING:
            self._display.start_task(bar)

    def end(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._display = None
        self._bars = {}

    def _start_display(self) -> rich.progress.Progress:
        display = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            speed_estimate_period=PACE_MEASURED_OVER_S,
        )
        display.start()
        return display


@dataclass
class _Pace:
    """The times from which the speed of a title's tasks is estimated.

    They count from the first progress, so that the jobs' start-up time is left out.
    """

    first_seen_at: float
    done_when_first_seen: float
    next_line_at: float


class ProgressLines:
    """Prints the remaining time about once a minute, and a line when a title's jobs end."""

    def __init__(self, print_line: Callable[[str], None]) -> None:
        self._print_line = print_line
        self._states: dict[str, JobState] = {}
        self._started_at: dict[str, float] = {}
        self._paces: dict[str, _Pace] = {}

    @property
    def titles(self) -> list[str]:
        """The titles whose jobs have not ended."""
        return [title for title, state in self._states.items() if state in (JobState.WAITING, JobState.RUNNING)]

    def show(self, event: Progress) -> None:
        self._states[event.title] = event.state
        if event.state is JobState.WAITING:
            return
        now = time.monotonic()
        started_at = self._started_at.setdefault(event.title, now)
        if event.state in (JobState.DONE, JobState.FAILED):
            self._print_line(f"{event.title}: {event.state} after {duration(now - started_at)}")
            # Another entry may bring more tasks under the same title, and those are timed anew.
            del self._started_at[event.title]
            self._paces.pop(event.title, None)
        elif event.done:
            self._estimate_time_left(event, now)

    def end(self) -> None:
        self._states.clear()
        self._started_at.clear()
        self._paces.clear()

    def _estimate_time_left(self, event: Progress, now: float) -> None:
        pace = self._paces.setdefault(event.title, _Pace(now, event.done, now + FIRST_ESTIMATE_AFTER_S))
        done_since = event.done - pace.done_when_first_seen
        if done_since <= 0 or now < pace.next_line_at:
            return
        pace.next_line_at = now + LINE_EVERY_S
        seconds_a_task = (now - pace.first_seen_at) / done_since
        time_left = duration((event.total - event.done) * seconds_a_task)
        self._print_line(f"{event.title}: {event.done / event.total:.0%}, about {time_left} left")
