"""Progress bars on a terminal, and occasional lines in a log file."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from harness.console import console, duration, say, some_of, working

FIRST_ESTIMATE_AFTER_S, LINE_EVERY_S = 10, 60


class Bars:
    """They are drawn inside `with bars.shown()`."""

    def __init__(self, totals: Mapping[str, int]) -> None:
        self.totals = totals
        self.done: Counter[str] = Counter()
        title, left = TextColumn("{task.description}", markup=False), TimeRemainingColumn(elapsed_when_finished=True)
        columns, is_quiet = (title, BarColumn(), TaskProgressColumn(), left), not console.is_interactive
        self.progress = Progress(*columns, console=console, speed_estimate_period=600, disable=is_quiet)
        self.bars = {title: self.progress.add_task(title, total=n, start=False) for title, n in totals.items()}
        self.started: dict[str, float] = {}
        self.first_seen: dict[str, tuple[float, float]] = {}
        self.next_line: dict[str, float] = {}

    @contextmanager
    def shown(self) -> Iterator[None]:
        with working("" if console.is_interactive else some_of(list(self.totals), 3)), self.progress:
            yield

    def add(self, title: str, tasks: int) -> None:
        self.done[title] += tasks
        self._update(title, self.done[title])
        if self.done[title] == self.totals[title]:
            self.finish(title, failed=False)

    def show(self, under_way: Iterable[tuple[str, float]]) -> None:
        """Each running job's title, with the number of its tasks that it has done."""
        done: dict[str, float] = {}
        for title, tasks in under_way:
            done[title] = done.get(title, self.done[title]) + tasks
        for title, tasks in done.items():
            self._update(title, tasks)

    def _update(self, title: str, done: float) -> None:
        now = time.monotonic()
        if title not in self.started:
            self.started[title] = now
            self.progress.start_task(self.bars[title])
        self.progress.update(self.bars[title], completed=done)
        if done and not console.is_interactive:
            self._say_time_left(title, done, now)

    def _say_time_left(self, title: str, done: float, now: float) -> None:
        """From the pace since its first steps, which leaves out the start of the job."""
        since, before = self.first_seen.setdefault(title, (now, done))
        if done > before and now >= self.next_line.setdefault(title, since + FIRST_ESTIMATE_AFTER_S):
            self.next_line[title], total = now + LINE_EVERY_S, self.totals[title]
            say(f"{title}: {done / total:.0%}, about {duration((total - done) * (now - since) / (done - before))} left")

    def finish(self, title: str, failed: bool) -> None:
        if failed:
            self.progress.update(self.bars[title], description=f"{title} (failed)")
            self.progress.stop_task(self.bars[title])
        if not console.is_interactive and title in self.started:
            say(f"{title}: {'failed' if failed else 'done'} after {duration(time.monotonic() - self.started[title])}")
