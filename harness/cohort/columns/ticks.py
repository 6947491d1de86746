"""A finding that is ticked where it is present, and left blank where it is not."""

from collections.abc import Collection, Iterator

from harness.cohort.columns import titles
from harness.cohort.columns.column import NO_NUMBER, Column
from harness.cohort.columns.yes_no import CATEGORY_WORDS
from harness.cohort.model import is_empty
from harness.doubts import Doubt, DoubtKind

TICKS = DoubtKind(
    "ticks", "a column holds only ticks and empty cells, and the empty ones count as not known", stops=True
)
TICK_MARKS = {1.0, "x", "×", "*", "v", *CATEGORY_WORDS.yes}


def tick_doubts(column: Column, values: Collection[float | str | None]) -> Iterator[Doubt]:
    """Doubts a column of only ticks and blanks, since a blank is read as "not known" and probably means "no"."""
    if not all(value in TICK_MARKS or is_empty(value) for value in values):
        return
    ticks = [cell for cell, value in zip(column.cells, values, strict=True) if value in TICK_MARKS]
    blanks = [position for position, cell in enumerate(column.cells) if not cell or cell in NO_NUMBER]
    if ticks and blanks and not titles.suggests(column.name, titles.FEATURE):
        cause = f'it holds only {ticks[0]!r} and empty cells, which mean "not known"; write 1 and 0 instead'
        yield column.doubt(TICKS, blanks[0], cause)
