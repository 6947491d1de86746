"""Messages about a run's progress. They go to standard error, which leaves the output to results."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console

console = Console(stderr=True, highlight=False)


QUIET_S = 3
"""A longer silence makes people wonder whether the command has hung."""


class _Pulse:
    """What the command is doing, and when it last said anything."""

    lock, doing, said_at, is_mid_line = threading.RLock(), list[str](), 0.0, False

    def end_line(self) -> None:
        if self.is_mid_line:
            console.print()
        self.said_at, self.is_mid_line = time.monotonic(), False

    def beat(self, depth: int, ended: threading.Event) -> None:
        while not ended.wait(0.25):
            with self.lock:
                if (
                    not ended.is_set()
                    and len(self.doing) == depth
                    and self.doing[-1]
                    and time.monotonic() - self.said_at >= QUIET_S
                ):
                    console.print(
                        "." if self.is_mid_line else f"{self.doing[-1]} .", end="", markup=False, soft_wrap=True
                    )
                    self.said_at, self.is_mid_line = time.monotonic(), True


_pulse = _Pulse()


def say(message: str, style: str | None = None) -> None:
    with _pulse.lock:
        _pulse.end_line()
        console.print(message, style=style, markup=False, emoji=False, soft_wrap=True)


@contextmanager
def working(what: str) -> Iterator[None]:
    """Names slow work once it has been silent for a while, and then adds dots. With "", something else shows progress.

    It also serves as a decorator.
    """
    with _pulse.lock:
        if not _pulse.doing or _pulse.is_mid_line:
            _pulse.end_line()
        _pulse.doing.append(what)
    threading.Thread(target=_pulse.beat, args=(len(_pulse.doing), ended := threading.Event()), daemon=True).start()
    try:
        yield
    finally:
        with _pulse.lock:
            ended.set()
            _pulse.doing.pop()
            if _pulse.is_mid_line or not what:
                _pulse.end_line()


@contextmanager
def without_live_display() -> Iterator[None]:
    """Progress bars that redraw themselves would write over a debugger's prompt."""
    before, console.is_interactive = console.is_interactive, False
    try:
        yield
    finally:
        console.is_interactive = before


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for limit, unit, name in ((1, 0.001, "ms"), (120, 1, "s"), (7200, 60, "min"), (172800, 3600, "h")):
        if seconds < limit:
            amount = seconds / unit
            return f"{amount:.{0 if amount >= 10 else 1 if amount >= 0.1 else 2}f} {name}"
    return f"{seconds / 86400:.0f} days"


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
