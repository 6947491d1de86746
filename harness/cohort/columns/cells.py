"""Reading whole columns, so that cells with the same meaning get the same value, and no other cells do."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.cohort.columns import categories, cut_offs, decimal_marks, units
from harness.cohort.columns.column import Column, ParsedColumn
from harness.cohort.spreadsheet import numbers
from harness.doubts import Doubt, DoubtKind
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy

INCOMPATIBLE_UNIT = "incompatible unit"
NO_UNIT = "no unit"
SIDES_OF_A_CUT_OFF = "two sides of a cut-off"

MIXED_CODES = DoubtKind("mixed codes", "a column may write the same category in several ways", stops=True)
UNKNOWN_UNIT = DoubtKind(
    "unknown unit", "a column has a unit, and that of the training values is not known", stops=True
)
ASSUMED_UNIT = DoubtKind("assumed unit", "cells without a unit were given the unit of the other cells in their column")
EMPTIED_VALUES = DoubtKind("emptied values", "a code under `missing` also empties cells that may be true values")

SAME_UNIT_FACTOR = 3
"""Two medians may be in one unit if their ratio is below this. Above it, the ratio suggests a factor of 10."""
NEAR_THE_RANGE = 0.25
"""A code may be a true value if it lies beyond a column's values by less than this share of their range."""


@dataclass
class ColumnReader:
    """Reads columns as categories or as numbers, and collects what is wrong or doubtful in them.

    Within this class, `values` maps the position of each cell that has a number to that number.
    """

    number_columns: Sequence[Column]
    """Where to look for the table's decimal mark when a column does not show its own."""
    general_missing_codes: Sequence[str]
    """What `missing` empties in every column."""
    trained_units: Mapping[str, str]
    """By column, the unit of the values that a saved model was trained on."""
    problems: list[Problem] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """By column, the unit that its numbers were converted to, where its cells name one."""
    _cached_marks: set[str] | None = None

    def categories(self, column: Column, trained_categories: Sequence[str] | None = None) -> list[str | None]:
        """Each cell's category, or None for an empty cell.

        `trained_categories` are the categories that a saved model was trained on. The cells are then matched to them.
        """
        texts = column.texts()
        filled = [text for text in texts if text]
        if trained_categories is None:
            category_of = categories.merge_spellings(filled)
        else:
            category_of = categories.match_to_trained(set(filled), trained_categories)
        cell_categories = [category_of[text] if text else None for text in texts]
        if trained_categories is None:
            self._doubt_mixed_codes(column, cell_categories)
        return cell_categories

    def numbers(self, column: Column, *, as_trained: bool = False) -> np.ndarray:
        """Each cell's number, or NaN for a cell that is empty or has a problem.

        `as_trained` says that a saved model was trained with this column as numbers, whatever these cells look like.
        """
        plain_values = None if column.has_numeric_missing_code else numbers.plain_column(column.cells)
        if plain_values is not None:
            return plain_values

        parsed = column.parse()
        values, problems = decimal_marks.resolve_values(column, parsed, self._marks_of_table)
        self.problems += problems
        if column.missing_numbers:  # Only now is `9,999` known to be 9999.
            values = _without_missing_numbers(column, values)
        if parsed.units:
            values = self._in_one_unit(column, parsed, values, as_trained)
        self._check_cut_offs(column, parsed, values, as_trained)
        self._doubt_emptied_values(column, parsed, values)
        return np.array([values.get(position, math.nan) for position in range(len(column.cells))], float)

    def _doubt_mixed_codes(self, column: Column, cell_categories: Sequence[str | None]) -> None:
        """Doubts a column that has both codes and words, such as `1` and `male`."""
        distinct_categories = {category for category in cell_categories if category is not None}
        if pair := categories.code_beside_word(distinct_categories):
            code, word = pair
            cause = f"{code!r} may or may not mean the same as {word!r}; write each category in one way"
            self.doubts.append(column.doubt(MIXED_CODES, cell_categories.index(code), cause))

    def _marks_of_table(self) -> set[str]:
        """The decimal marks of all cells in the columns of numbers that can be read in only one way, such as `2,5`."""
        if self._cached_marks is None:
            self._cached_marks = set()
            for column in self.number_columns:
                self._cached_marks |= decimal_marks.proven_marks(column.parse().readings.values())
        return self._cached_marks

    def _in_one_unit(
        self, column: Column, parsed: ParsedColumn, values: Mapping[int, float], as_trained: bool
    ) -> dict[int, float]:
        """Converts the values to the unit of training, or else that of the title, or else the column's commonest."""
        trained_unit = self.trained_units.get(column.name)
        title_unit = units.unit_in_title(column.name)
        unit_counts = Counter(parsed.units.values())
        commonest_unit = min(unit_counts, key=lambda unit: (-unit_counts[unit], unit))
        target_unit = trained_unit or title_unit or commonest_unit
        self.units[column.name] = target_unit
        if as_trained and not trained_unit and not title_unit:
            cause = f"the model does not know the unit of its training values; make sure that it was {target_unit}"
            self.doubts.append(column.doubt(UNKNOWN_UNIT, min(parsed.units), cause))

        converted_values = {}
        for position, value in values.items():
            unit = parsed.units.get(position)
            converted = units.convert(value, unit, target_unit) if unit else value
            if converted is None:
                cell = column.cells[position]
                cause = f"{cell!r} cannot be converted to {target_unit}; write the whole column in one unit"
                self.problems.append(column.problem(INCOMPATIBLE_UNIT, position, cause))
            else:
                converted_values[position] = converted
        if not title_unit:
            self._check_cells_without_unit(column, parsed, converted_values, target_unit)
        return converted_values

    def _check_cells_without_unit(
        self, column: Column, parsed: ParsedColumn, values: Mapping[int, float], target_unit: str
    ) -> None:
        """Records a problem if some cells have a unit and others have none.

        It is only a doubt if all the units are the same, and the numbers with and without one are of a similar size.
        """
        magnitudes = {position: abs(value) for position, value in values.items() if value != 0}
        without_unit = [position for position in magnitudes if position not in parsed.units]
        with_unit = [position for position in magnitudes if position in parsed.units]
        if not without_unit or not with_unit:
            return

        medians = [
            statistics.median(magnitudes[position] for position in without_unit),
            statistics.median(magnitudes[position] for position in with_unit),
        ]
        are_of_one_magnitude = max(medians) < SAME_UNIT_FACTOR * min(medians)
        has_one_unit = all(units.convert(1.0, unit, target_unit) == 1 for unit in set(parsed.units.values()))
        position = min(without_unit)
        cell = column.cells[position]
        if has_one_unit and are_of_one_magnitude:
            cause = f"{cell!r} has no unit, and is read as {target_unit} like the other cells"
            self.doubts.append(column.doubt(ASSUMED_UNIT, position, cause))
        else:
            cause = (
                f"{cell!r} has no unit, unlike {column.cells[min(parsed.units)]!r}; give every cell its unit, "
                f"or end the title with the unit of those without, such as ({target_unit})"
            )
            self.problems.append(column.problem(NO_UNIT, position, cause))

    def _check_cut_offs(
        self, column: Column, parsed: ParsedColumn, values: Mapping[int, float], as_trained: bool
    ) -> None:
        """Refuses cells such as `<=400` and `>400`, which would become the same number."""
        positions = cut_offs.opposite_bounds(column, values)
        if positions is None:
            positions = cut_offs.colliding_cells_of_scale(column, parsed, as_trained=as_trained)
        if positions is None:
            return
        first, second = positions
        cause = (
            f"{column.cells[first]!r} and {column.cells[second]!r} are two sides of a cut-off; "
            "write the true numbers, or train with the column under `categories`"
        )
        remedies = [CORRECT_TABLE, *column.remedies_as_categories()]
        self.problems.append(column.problem(SIDES_OF_A_CUT_OFF, first, cause, remedies))

    def _doubt_emptied_values(self, column: Column, parsed: ParsedColumn, values: Mapping[int, float]) -> None:
        """Doubts a code that `missing` gives for every column, where it lies among this column's values."""
        if not parsed.emptied or not values:
            return
        general_values = {numbers.single_value(numbers.readings(code)) for code in self.general_missing_codes}
        low, high = _plausible_range(values)
        for position, value in parsed.emptied.items():
            if value in general_values and low < value < high:
                cause = (
                    f"`missing` empties {column.cells[position]!r}, which could be a true value here; to give a "
                    'code for one column only, write `missing = { "its title" = ["the code"] }`'
                )
                # Only the user knows which columns need the code, and there it must not become a value.
                remedies = [Remedy(Action.SET_KEY, "missing")]
                self.doubts.append(column.doubt(EMPTIED_VALUES, position, cause, remedies))
                return


def _without_missing_numbers(column: Column, values: Mapping[int, float]) -> dict[int, float]:
    """Drops the numbers that `missing` lists. A bound such as `>9999` stays."""
    return {
        position: value
        for position, value in values.items()
        if value not in column.missing_numbers or numbers.bound_sign(column.cells[position])
    }


def _plausible_range(values: Mapping[int, float]) -> tuple[float, float]:
    """The limits between which a further true value of a column could lie."""
    lowest = min(values.values())
    highest = max(values.values())
    margin = NEAR_THE_RANGE * (highest - lowest)
    if lowest >= 0:  # A column that is never negative has no true -1, however near that is.
        return max(lowest - margin, 0), highest + margin
    return lowest - margin, highest + margin
