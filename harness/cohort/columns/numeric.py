"""Whether a clinical column holds numbers or categories."""

import re

from harness.cohort.columns.categories import canonical, usual_meanings
from harness.cohort.columns.column import Column, ParsedColumn
from harness.cohort.columns.cut_offs import colliding_cells_of_scale
from harness.cohort.spreadsheet import numbers

VALUES_OF_A_BINARY_COLUMN = 2
"""More different numbers than this are taken for measurements, even if there are texts among them."""
MAX_CATEGORIES_LIKE_NUMBERS = 8
"""Up to this many different texts such as `3a` or `3-5 cm` are categories. More are unreadable measurements."""


def holds_numbers(column: Column) -> bool:
    """Whether the column is to be read as numbers, and not as categories.

    Stray text must not turn a measurement into categories, so a column counts as numbers where that is not clear.
    """
    parsed = column.parse()
    filled = {canonical(column.cells[position]) for position in parsed.readings}
    texts = {column.cells[position] for position, readings in parsed.readings.items() if not readings}
    if texts and filled <= usual_meanings(filled).keys():  # such as Yes, N and 1
        return False

    categories_with_units = _categories_with_units(column, parsed, filled, texts)
    number_cells = [
        column.cells[position]
        for position, readings in parsed.readings.items()
        if readings and column.cells[position] not in categories_with_units
    ]
    if _is_split_at_cut_offs(column, parsed, number_cells):
        return False

    has_many_numbers = len(set(number_cells)) > VALUES_OF_A_BINARY_COLUMN
    is_mostly_numbers = len(number_cells) > len(parsed.readings) / 2
    like_numbers = [text for text in texts | categories_with_units if _starts_with_number(text)]
    return has_many_numbers or is_mostly_numbers or len(like_numbers) > MAX_CATEGORIES_LIKE_NUMBERS


def _categories_with_units(column: Column, parsed: ParsedColumn, filled: set[str], texts: set[str]) -> set[str]:
    """The cells with a unit, if they are classes such as `<3 cm`, `3-5 cm` and `>5 cm`, and not measurements.

    `filled` has the column's different cells, and `texts` those that are no numbers.
    """
    with_units = {column.cells[position] for position in parsed.units}
    has_few_numbers = len(filled) - len(texts) <= VALUES_OF_A_BINARY_COLUMN
    are_all_bounds = all(map(numbers.bound_sign, with_units))
    has_ranges = any(map(_starts_with_number, texts))
    return with_units if has_few_numbers or are_all_bounds or has_ranges else set()


def _is_split_at_cut_offs(column: Column, parsed: ParsedColumn, number_cells: list[str]) -> bool:
    """Whether the cells are classes such as `<=400` and `>400`, or `1`, `2` and `>2`."""
    directions = {numbers.bound_sign(cell)[:1] for cell in number_cells}
    if directions == {"<", ">"} and len(set(number_cells)) == VALUES_OF_A_BINARY_COLUMN:
        return True
    has_plain_values_and_both_limits = directions == {"<", "", ">"}
    return not has_plain_values_and_both_limits and colliding_cells_of_scale(column, parsed) is not None


def _starts_with_number(text: str) -> bool:
    return bool(re.match(r"[<>≤≥=$€£¥ ]*\d", text))
