"""Counts finished tasks by title, and tells the caller through `Progress` events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from harness.events import JobState, Progress, ProgressEnded, emit


class ProgressCounter:
    """Use it inside `with counter.reporting()`."""

    def __init__(self, totals: Mapping[str, int]) -> None:
        self._totals = totals
        self._finished: Counter[str] = Counter()
        self._last_event: dict[str, Progress] = {}

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            for title in self._totals:
                self._report(title, 0, JobState.WAITING)
            yield
        finally:
            emit(ProgressEnded())

    def add_finished(self, title: str, tasks: int) -> None:
        self._finished[title] += tasks
        is_done = self._finished[title] == self._totals[title]
        self._report(title, self._finished[title], JobState.DONE if is_done else JobState.RUNNING)

    def set_under_way(self, running_jobs: Iterable[tuple[str, float]]) -> None:
        """Takes each running job's title, with the number of its tasks that it has done."""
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
