"""Bounds such as `>400` that must not be read as their number.

A laboratory's limit such as `>1210` is read as 1210. But `<=400` beside `>400`, or `1` beside `>1`, are the two sides
of a cut-off, and would become equal.

A *scale* is a column with a few values, such as `0`, `1` and `>1`. Each different number in it is a *step*.
"""

from collections.abc import Mapping

from harness.cohort.columns.column import Column, ParsedColumn
from harness.cohort.spreadsheet import numbers

MAX_STEPS = 12
"""With more different numbers than this, a column holds measurements, and `>1210` is a laboratory's limit."""
MIN_CELLS_OF_A_STEP = 3
"""A column is taken for a scale if each of its numbers occurs at least this often on average."""
STEPS_OF_ONE_CUT_OFF = 2
"""A column with no more different numbers than this is taken for a scale, however few its cells."""


def opposite_bounds(column: Column, values: Mapping[int, float]) -> tuple[int, int] | None:
    """Gives the positions of two cells such as `>400` and `<=400`, or None. `values` has each position's number."""
    bounds = {
        position: numbers.bound_sign(cell)
        for position, cell in enumerate(column.cells)
        if cell[:1] in numbers.BOUND_SIGNS and position in values
    }
    position_below = {values[position]: position for position, sign in bounds.items() if sign.startswith("<")}
    for position, sign in bounds.items():
        if sign.startswith(">") and values[position] in position_below:
            return position, position_below[values[position]]
    return None


def colliding_cells_of_scale(
    column: Column, parsed: ParsedColumn, *, as_trained: bool = False
) -> tuple[int, int] | None:
    """Gives the positions of two cells of a scale that would be read as the same number, such as `1` and `>1`.

    It gives None if there are no such cells, or if the column is no scale. `as_trained` says that a saved model was
    trained with this column as numbers. Then having only two different numbers does not make it a scale.
    """
    positions_by_step: dict[tuple[float, str], dict[str, int]] = {}
    # A cell such as `1,200` has one value for each possible decimal mark, and a text has none.
    for position, value_by_decimal_mark in parsed.readings.items():
        if not value_by_decimal_mark:
            continue
        step = (min(value_by_decimal_mark.values()), parsed.units.get(position, ""))
        first_position_by_sign = positions_by_step.setdefault(step, {})
        first_position_by_sign.setdefault(numbers.bound_sign(column.cells[position]), position)
        if len(positions_by_step) > MAX_STEPS:
            return None

    are_counts = all(value.is_integer() and 0 <= value <= MAX_STEPS for value, _ in positions_by_step)
    are_repeated = len(positions_by_step) <= len(parsed.readings) / MIN_CELLS_OF_A_STEP
    are_very_few = len(positions_by_step) <= STEPS_OF_ONE_CUT_OFF and not as_trained
    if not (are_counts or are_repeated or are_very_few):
        return None
    for first_position_by_sign in positions_by_step.values():
        positions = first_position_by_sign.values()
        if len(positions) > 1:
            return min(positions), max(positions)
    return None
