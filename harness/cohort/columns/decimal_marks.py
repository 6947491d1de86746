"""Which decimal mark a column uses, and so whether `1,250` in it is 1.25 or 1250."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from harness.cohort.columns import units
from harness.cohort.columns.column import Column, ParsedColumn
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.numbers import Readings
from harness.problems import CORRECT_TABLE, Problem

NOT_A_NUMBER = "not a number"
AMBIGUOUS_NUMBER = "ambiguous number"
MIXED_DECIMAL_MARKS = "mixed decimal marks"

_THREE_DIGITS_FROM = 100
_FOUR_DIGITS_FROM = 1000
_FAR_MORE = 5
"""Cells of one sort far outnumber those of another if they are over this many times as many."""


def proven_marks(readings_of_cells: Iterable[Readings]) -> set[str]:
    """The decimal marks of the cells that can be read in only one way, such as `2,5` and unlike `1,250`."""
    marks: set[str] = set()
    for readings in readings_of_cells:
        if len(readings) == 1:
            marks.update(readings)
    return marks


def resolve_values(
    column: Column, parsed: ParsedColumn, marks_of_table: Callable[[], set[str]]
) -> tuple[dict[int, float], list[Problem]]:
    """By position, each cell's value under the column's decimal mark; and a problem for each cell that has none.

    `marks_of_table` gives the marks that other columns prove. It is slow, and is called only where it is needed.
    """
    values = {}
    ambiguous = []  # the positions of cells such as 1,250
    texts = []  # the positions of cells that are no numbers
    for position, readings in parsed.readings.items():
        value = numbers.single_value(readings)
        if value is not None:
            values[position] = value
        elif readings:
            ambiguous.append(position)
        else:
            texts.append(position)
    if not ambiguous:
        return values, [_cell_problem(column, parsed, position) for position in texts]

    number_texts = {position: _without_unit(column, parsed, position) for position in parsed.readings}
    marks = (
        proven_marks(parsed.readings.values()) or marks_of_table() or _default_marks(column, number_texts, ambiguous)
    )
    if len(marks) == 1 and _may_be_thousands_mark(min(marks), number_texts, parsed.readings, column.table.separator):
        with_decimals = [position for position, readings in parsed.readings.items() if len(readings) == 1]
        if with_decimals:
            problems = [_mixed_marks_problem(column, with_decimals[0], ambiguous[0])]
            return values, problems + [_cell_problem(column, parsed, position) for position in texts]
        marks = set()

    for position in ambiguous:
        value = numbers.single_value(parsed.readings[position], marks)
        if value is not None:
            values[position] = value
    return values, [_cell_problem(column, parsed, position) for position in parsed.readings if position not in values]


def _without_unit(column: Column, parsed: ParsedColumn, position: int) -> str:
    cell = column.cells[position]
    return units.split_off_unit(cell).number if position in parsed.units else cell


def _default_marks(column: Column, number_texts: Mapping[int, str], ambiguous: Sequence[int]) -> set[str]:
    """The decimal mark to assume where no cell of the table proves one: the point, or no mark if that is doubtful."""
    separator = column.table.separator
    if separator == ";":  # Semicolons come from the locales that write a thousand as 1.000.
        return set()
    whole_numbers = [text for text in number_texts.values() if text.isdigit()]
    # A lone 1.210 among whole numbers may mean 1210.
    if separator != "," and len(whole_numbers) > len(number_texts) / 2:
        return set()
    if any("," in number_texts[position] for position in ambiguous):
        return set()
    return {"."}


def _may_be_thousands_mark(
    mark: str, number_texts: Mapping[int, str], readings_by_position: Mapping[int, Readings], separator: str | None
) -> bool:
    """Whether cells such as `1,250` look like thousands, although other cells make `mark` the decimal mark.

    A column of true decimals has few whole numbers, and may have cells such as `0,125`. A column with thousands also
    has whole numbers such as `850`. `number_texts` has each cell's text without its unit.
    """
    proofs = []  # such as 3,5
    ambiguous = []  # such as 1,250
    whole_values = []  # such as 850
    for position, readings in readings_by_position.items():
        if readings.keys() == {mark}:
            proofs.append(number_texts[position])
        elif len(set(readings.values())) > 1:
            if mark in number_texts[position]:
                ambiguous.append(number_texts[position])
        elif len(readings) > 1 and readings[mark] != 0:
            whole_values.append(readings[mark])

    has_other_thousands_mark = any(numbers.OTHER_MARK[mark] in text for text in proofs)
    has_three_sure_decimals = any(re.search(rf"[{mark}]\d{{3}}", text) for text in proofs)
    if not ambiguous or has_other_thousands_mark or has_three_sure_decimals:
        return False

    is_among_whole_hundreds = len(whole_values) > len(proofs) and max(whole_values) >= _THREE_DIGITS_FROM
    outnumber_the_proofs = len(ambiguous) > max(len(proofs), 1)
    if mark == "." and separator != ";":
        return is_among_whole_hundreds and outnumber_the_proofs and max(whole_values) < _FOUR_DIGITS_FROM

    is_unusual_for_the_separator = mark == "." or separator != ";"
    if is_among_whole_hundreds and (outnumber_the_proofs or is_unusual_for_the_separator):
        return True
    # Nobody who shortens 3,500 to 3,5 leaves the zero on 1,250.
    keeps_final_zeros = bool(proofs) and any(text.endswith("0") for text in ambiguous)
    return keeps_final_zeros and len(ambiguous) > _FAR_MORE * len(proofs)


def _mixed_marks_problem(column: Column, with_decimals: int, like_thousands: int) -> Problem:
    cause = (
        f"{column.cells[with_decimals]!r} has a decimal mark that looks like a thousands mark in "
        f"{column.cells[like_thousands]!r}; write the column in one way"
    )
    return column.problem(MIXED_DECIMAL_MARKS, with_decimals, cause)


def _cell_problem(column: Column, parsed: ParsedColumn, position: int) -> Problem:
    """The problem of a cell that could be read as two different numbers, or that is not a number."""
    cell = column.cells[position]
    if readings := parsed.readings[position]:
        both = f"{readings['.']:g} or {readings[',']:g}"
        cause = f"{cell!r} could be {both}; write it without a thousands mark, or add a decimal"
        return column.problem(AMBIGUOUS_NUMBER, position, cause)
    cause = f"{cell!r} is not a number; correct it, add it to `missing`, or list the column under `categories`"
    remedies = [CORRECT_TABLE, column.remedy_as_missing(cell), *column.remedies_as_categories()]
    return column.problem(NOT_A_NUMBER, position, cause, remedies)
