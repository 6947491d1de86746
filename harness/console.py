"""Messages about a run's progress. They go to standard error, which leaves the output to results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console

console = Console(stderr=True, highlight=False)


def say(message: str, style: str | None = None) -> None:
    console.print(message, style=style, markup=False, emoji=False, soft_wrap=True)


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
