"""Formats numbers and lists for use in a sentence."""

from collections.abc import Sequence
from typing import NamedTuple


class _TimeUnit(NamedTuple):
    name: str
    seconds: float
    used_below_seconds: float


_MINUTE_S = 60
_HOUR_S = 60 * _MINUTE_S
_DAY_S = 24 * _HOUR_S
_TIME_UNITS = (
    _TimeUnit("ms", 0.001, used_below_seconds=1),
    _TimeUnit("s", 1, used_below_seconds=2 * _MINUTE_S),
    _TimeUnit("min", _MINUTE_S, used_below_seconds=2 * _HOUR_S),
    _TimeUnit("h", _HOUR_S, used_below_seconds=2 * _DAY_S),
)
# Timings are not exact, so one or two digits are enough.
_NO_DECIMAL_FROM = 10
_ONE_DECIMAL_FROM = 0.1


def count(number: int, noun: str) -> str:
    """Gives the number with its noun, as in "1 patient" and "2 patients"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"


def duration(seconds: float) -> str:
    """Formats a time in a suitable unit, as in "35 ms", "1.5 s" and "12 min"."""
    for unit in _TIME_UNITS:
        if seconds < unit.used_below_seconds:
            return f"{_few_digits(seconds / unit.seconds)} {unit.name}"
    return f"{seconds / _DAY_S:.0f} days"


def _few_digits(amount: float) -> str:
    if amount >= _NO_DECIMAL_FROM:
        return f"{amount:.0f}"
    if amount >= _ONE_DECIMAL_FROM:
        return f"{amount:.1f}"
    return f"{amount:.2f}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    """Lists the first `most` names and counts the rest, as in "a, b, c and 4 more"."""
    listed = ", ".join(names[:most])
    if len(names) <= most:
        return listed
    return f"{listed} and {len(names) - most} more"
