"""Counts finished tasks by title, and tells the caller through `Progress` events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from harness.events import JobState, Progress, ProgressEnded, emit


class ProgressCounter:
    """The finished and the expected tasks of each title. Use it inside `with counter.reporting()`.

    A title can reach the state `DONE` more than once, since a later group may add tasks to it.
    """

    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._finished: Counter[str] = Counter()
        self._last_event: dict[str, Progress] = {}

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Emits `ProgressEnded` after the block, if any progress was reported."""
        try:
            yield
        finally:
            if self._last_event:
                emit(ProgressEnded())

    def add_expected(self, title: str, tasks: int) -> None:
        if not tasks:
            return
        self._totals[title] += tasks
        last_event = self._last_event.get(title)
        if last_event and last_event.state is JobState.RUNNING:
            self._report(title, last_event.done, JobState.RUNNING)
        else:
            self._report(title, self._finished[title], JobState.WAITING)

    def add_finished(self, title: str, tasks: int) -> None:
        if not tasks:
            return
        self._finished[title] += tasks
        is_done = self._finished[title] == self._totals[title]
        self._report(title, self._finished[title], JobState.DONE if is_done else JobState.RUNNING)

    def set_under_way(self, running_jobs: Iterable[tuple[str, float]]) -> None:
        """Reports the progress of the running jobs.

        Each is given as its title and the number of tasks that it has done.
        """
        done_by_title: dict[str, float] = {}
        for title, tasks in running_jobs:
            done_by_title[title] = done_by_title.get(title, self._finished[title]) + tasks
        for title, done in done_by_title.items():
            self._report(title, done, JobState.RUNNING)

    def mark_failed(self, title: str) -> None:
        self._report(title, self._finished[title], JobState.FAILED)

    def _report(self, title: str, done: float, state: JobState) -> None:
        event = Progress(title, done, self._totals[title], state)
        if event != self._last_event.get(title):
            self._last_event[title] = event
            emit(event)
