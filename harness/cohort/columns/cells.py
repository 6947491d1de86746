"""Reading whole columns, so that cells meant alike become equal and no others do."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from harness.cohort.columns import categories, titles, units
from harness.cohort.columns.column import NO_NUMBER, Column, Parsed
from harness.cohort.spreadsheet import numbers
from harness.doubts import Doubt, DoubtKind

SAME_UNIT_FACTOR = 3
"""Medians that differ by more are nearer to being ten times apart than to being equal."""
TICK_MARKS = {1.0, "x", "×", "*", "v", *categories.YES.split()}

TICKS = DoubtKind(
    "ticks", "a column holds only ticks and empty cells, and the empty ones count as not known", stops=True
)
MIXED_CODES = DoubtKind("mixed codes", "a column may write the same category in several ways", stops=True)
UNKNOWN_UNIT = DoubtKind(
    "unknown unit", "a column has a unit, and that of the training values is not known", stops=True
)
ASSUMED_UNIT = DoubtKind("assumed unit", "cells without a unit were given the unit of the other cells in their column")
EMPTIED_VALUES = DoubtKind("emptied values", "a code under `missing` also empties cells that may be true values")


@dataclass
class ColumnReader:
    """Collects what is wrong or doubtful in the columns that it reads."""

    number_columns: Sequence[Column]
    """Where to look for the table's decimal mark when a column does not show its own."""
    general_codes: Sequence[str]
    """What `missing` empties in every column."""
    trained_units: Mapping[str, str]
    problems: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """Of the columns whose cells name one."""

    def categories(self, column: Column, known: Sequence[str] | None = None) -> list[str | None]:
        """`known` holds those that a frozen model met in training."""
        texts = column.texts()
        filled = [text for text in texts if text]
        names = categories.merged(filled) if known is None else categories.as_known(set(filled), known)
        if known is None and (pair := categories.maybe_alike(set(names.values()))):
            position = next(i for i, text in enumerate(texts) if text and names[text] == pair[0])
            advice = f"{pair[0]!r} may or may not mean the same as {pair[1]!r}; write each category in one way"
            self.doubts.append(column.doubt(MIXED_CODES, position, advice))
        return [names[text] if text else None for text in texts]

    def numbers(self, column: Column, *, as_trained: bool = False) -> np.ndarray:
        """`as_trained` says that a frozen model met numbers here, whatever these cells look like."""
        if not any(map(numbers.readings, column.missing)) and (plain := numbers.plain_column(column.cells)) is not None:
            return plain
        parsed = column.parse()
        values = self._settled(column, parsed)
        if column.codes:  # Only now is `9,999` known to be 9999.
            values = {i: v for i, v in values.items() if v not in column.codes or numbers.bound(column.cells[i])}
        if parsed.units:
            values = self._in_one_unit(column, parsed, values, as_trained)
        self._refuse_merged(column, values, column.merged_steps(parsed, as_trained=as_trained))
        self._doubt_emptied(column, parsed, values)
        return np.array([values.get(i, math.nan) for i in range(len(column.cells))], float)

    def _settled(self, column: Column, parsed: Parsed) -> dict[int, float]:
        """Each cell's value under the column's decimal mark."""
        read = parsed.readings
        values = {i: own for i, cell in read.items() if (own := numbers.settle(cell, ())) is not None}
        if len(values) == len(read):
            return values
        unsettled = [i for i in read if i not in values]
        typed = {i: units.split(column.cells[i])[0] if i in parsed.units else column.cells[i] for i in read}
        marks = numbers.proven_marks(read.values())
        if not marks and any(read[i] for i in unsettled):
            marks = self._table_marks or _default_marks(column, list(typed.values()), [typed[i] for i in unsettled])
        if len(marks) == 1 and numbers.may_group_thousands(min(marks), typed, read, column.table.separator):
            odd = [i for i, cell in read.items() if len(cell) == 1]
            if odd:
                other = next(column.cells[i] for i in unsettled if read[i])
                why = f"has a decimal mark that looks like a thousands mark in {other!r}; write the column in one way"
                self._refuse(column, odd[0], why)
                unsettled = [i for i in unsettled if not read[i]]
            marks = set()
        for i in unsettled:
            if (value := numbers.settle(read[i], marks)) is not None:
                values[i] = value
            elif read[i]:
                both = f"could be {read[i]['.']:g} or {read[i][',']:g}"
                self._refuse(column, i, f"{both}; write it without a thousands mark, or add a decimal")
            else:
                why = "is not a number; correct it, add it to `missing`, or list the column under `categories`"
                self._refuse(column, i, why)
        return values

    @cached_property
    def _table_marks(self) -> set[str]:
        return numbers.proven_marks(cell for own in self.number_columns for cell in own.parse().readings.values())

    def _in_one_unit(
        self, column: Column, parsed: Parsed, values: dict[int, float], as_trained: bool
    ) -> dict[int, float]:
        stated, trained = units.in_title(column.name), self.trained_units.get(column.name)
        times, first = Counter(parsed.units.values()), min(parsed.units)
        into = self.units[column.name] = trained or stated or min(times, key=lambda unit: (-times[unit], unit))
        if as_trained and not (trained or stated):
            advice = f"the model does not know the unit of its training values; make sure that it was {into}"
            self.doubts.append(column.doubt(UNKNOWN_UNIT, first, advice))
        converted = {}
        for i, value in values.items():
            if (own := units.convert(value, parsed.units[i], into) if i in parsed.units else value) is None:
                self._refuse(column, i, f"cannot be converted to {into}; write the whole column in one unit")
            else:
                converted[i] = own
        bare = [i for i in converted if i not in parsed.units and converted[i]]
        named = [abs(converted[i]) for i in converted if i in parsed.units and converted[i]]
        if bare and named and not stated:
            sizes = statistics.median(abs(converted[i]) for i in bare), statistics.median(named)
            one_unit = all(units.convert(1.0, unit, into) == 1 for unit in times)
            if one_unit and max(sizes) < SAME_UNIT_FACTOR * min(sizes):
                advice = f"{column.cells[min(bare)]!r} has no unit, and is read as {into} like the other cells"
                self.doubts.append(column.doubt(ASSUMED_UNIT, min(bare), advice))
            else:
                why = f"has no unit, unlike {column.cells[first]!r}; give every cell its unit, or end the title with"
                self._refuse(column, min(bare), f"{why} the unit of those without, such as ({into})")
        return converted

    def _refuse_merged(self, column: Column, values: dict[int, float], steps: tuple[int, int] | None) -> None:
        """Taking the bound would make `<=400` and `>400` the same number."""
        sides = {i: numbers.bound(cell)[0] for i, cell in enumerate(column.cells) if cell[:1] in numbers.BOUND_SIGNS}
        below = {values[i]: i for i, side in sides.items() if side == "<" and i in values}
        clashes = ((i, below[values[i]]) for i, side in sides.items() if side == ">" and values.get(i) in below)
        if pair := next(clashes, steps):
            why = "are two sides of a cut-off; write the true numbers, or train with the column under `categories`"
            self._refuse(column, pair[0], f"and {column.cells[pair[1]]!r} {why}")

    def doubt_ticks(self, column: Column, values: Collection[float | str | None]) -> None:
        """A finding that is marked where it is present, and left blank where it is not."""
        if all(value in TICK_MARKS or value is None or value != value for value in values):
            ticks = [cell for cell, value in zip(column.cells, values, strict=True) if value in TICK_MARKS]
            blank = [i for i, cell in enumerate(column.cells) if not cell or cell in NO_NUMBER]
            if ticks and blank and not titles.suggests(column.name, titles.FEATURE):
                advice = f'it holds only {ticks[0]!r} and empty cells, which mean "not known"; write 1 and 0 instead'
                self.doubts.append(column.doubt(TICKS, blank[0], advice))

    def _doubt_emptied(self, column: Column, parsed: Parsed, values: dict[int, float]) -> None:
        if parsed.emptied and values:
            general = {numbers.settle(numbers.readings(code), ()) for code in self.general_codes}
            low, high = min(values.values()), max(values.values())
            # A column that is never negative has no true -1, however near that is.
            low, high = max(low - (high - low) / 4, 0 if low >= 0 else -math.inf), high + (high - low) / 4
            if inside := [i for i, code in parsed.emptied.items() if code in general and low < code < high]:
                advice = (
                    f"`missing` empties {column.cells[inside[0]]!r}, which could be a true value here; to give a "
                    'code for one column only, write `missing = { "its title" = ["the code"] }`'
                )
                self.doubts.append(column.doubt(EMPTIED_VALUES, inside[0], advice))

    def _refuse(self, column: Column, position: int, why: str) -> None:
        self.problems.append(f"{column.where(position)}: {column.cells[position]!r} {why}")


def _default_marks(column: Column, typed: Sequence[str], unsettled: Sequence[str]) -> set[str]:
    # Semicolons come from the locales that write a thousand as 1.000; so may a lone 1.210 among whole numbers.
    separator, whole = column.table.separator, sum(map(str.isdigit, typed))
    doubtful = separator == ";" or (separator != "," and 2 * whole > len(typed))
    return set() if doubtful or any("," in cell and numbers.readings(cell) for cell in unsettled) else {"."}
