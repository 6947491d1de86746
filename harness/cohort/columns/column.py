"""One column of the included patients' cells, and whether it holds numbers or categories."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.cohort.columns import categories, units
from harness.cohort.columns.categories import canonical
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import SheetRow
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.doubts import Doubt, DoubtKind

NA_SPELLINGS = ("", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>")
# Among categories, "-" often means negative.
NO_NUMBER = ("-", "--", "–", "—", "/", ".", "?")
MAX_STEPS = 12
"""With more different numbers than this, a column holds measurements, and `>1210` is a laboratory's limit."""


def empty_texts(missing: Sequence[str]) -> set[str]:
    """The canonical texts that count as an empty cell, given the further ones that `missing` lists."""
    return {*NA_SPELLINGS, *map(canonical, missing)}


@dataclass(frozen=True)
class Parsed:
    """By position among the column's cells."""

    readings: dict[int, numbers.Readings]
    """Of the cells that are not empty. A text has no reading."""
    units: dict[int, str]
    emptied: dict[int, float]
    """The numbers that `missing` lists."""


@dataclass(frozen=True)
class Column:
    table: Spreadsheet
    rows: Sequence[SheetRow]
    index: int
    name: str
    """As the benchmark file spells it."""
    missing: Sequence[str]

    @cached_property
    def cells(self) -> list[str]:
        return [row.cells[self.index] for row in self.rows]

    def forget_cells(self) -> None:
        vars(self).pop("cells", None)

    @cached_property
    def codes(self) -> set[float]:
        """The numbers that `missing` lists."""
        values = (numbers.settle(numbers.readings(code), ()) for code in self.missing if not numbers.bound(code))
        return {value for value in values if value is not None}

    @property
    def whole_title(self) -> str:
        """As the table spells it, after the title of its group."""
        return f"{self.table.groups[self.index]} {self.table.header[self.index]}".strip()

    def where(self, position: int) -> str:
        return self.table.where(self.rows[position], self.index)

    def doubt(self, kind: DoubtKind, position: int, cause: str) -> Doubt:
        return Doubt(kind, f"{self.where(position)}: {cause}", column=self.name)

    def texts(self) -> list[str | None]:
        """The canonical text of each cell that is not empty."""
        empty = empty_texts(self.missing)
        texts = {cell: None if canonical(cell) in empty else canonical(cell) for cell in set(self.cells)}
        return [texts[cell] for cell in self.cells]

    def parse(self) -> Parsed:
        parsed = Parsed(dict(enumerate(map(numbers.readings, self.cells))), {}, {})
        empty = empty_texts(self.missing).union(NO_NUMBER)
        has_digits = any(map(numbers.readings, self.missing))
        for i, read in [(i, read) for i, read in parsed.readings.items() if has_digits or not read]:
            cell = self.cells[i]
            value = None if numbers.bound(cell) else numbers.settle(read, set())
            if canonical(cell) in empty or (value in self.codes):
                del parsed.readings[i]
                if value is not None:
                    parsed.emptied[i] = value
            elif not read:
                number, unit = units.split(cell)
                if unit and (read := numbers.readings(number)):
                    parsed.readings[i], parsed.units[i] = read, unit
        return parsed

    def holds_numbers(self) -> bool:
        """Stray text must not turn a measurement into categories, so the doubtful count as numbers."""
        parsed = self.parse()
        filled = {canonical(self.cells[i]) for i in parsed.readings}
        texts = {self.cells[i] for i, read in parsed.readings.items() if not read}
        if texts and filled <= categories.meanings(filled).keys():
            return False  # such as Yes, N and 1
        with_units = {self.cells[i] for i in parsed.units}
        ranges = any(map(_starts_with_number, texts))
        if len(filled) - len(texts) > 2 and not all(map(numbers.bound, with_units)) and not ranges:
            with_units = set()  # They are measurements, unlike `<3 cm`, `3-5 cm` and `>5 cm`.
        numeric = [self.cells[i] for i, read in parsed.readings.items() if read and self.cells[i] not in with_units]
        sides = {numbers.bound(cell)[:1] for cell in numeric}
        if sides == {"<", ">"} and len(set(numeric)) == 2:
            return False  # split at a cut-off, such as <=400 and >400
        if sides != {"<", "", ">"} and self.merged_steps(parsed):
            return False
        almost_numbers = sum(map(_starts_with_number, texts | with_units))
        return len(set(numeric)) > 2 or 2 * len(numeric) > len(parsed.readings) or almost_numbers > 8

    def merged_steps(self, parsed: Parsed, *, as_trained: bool = False) -> tuple[int, int] | None:
        """In a column of a few steps, two cells that taking the bound would make equal, such as `1` and `>1`."""
        steps: dict[tuple[float, str], dict[str, int]] = {}
        for i, read in parsed.readings.items():
            if read:
                step = steps.setdefault((min(read.values()), parsed.units.get(i, "")), {})
                step.setdefault(numbers.bound(self.cells[i]), i)
                if len(steps) > MAX_STEPS:
                    return None
        are_counts = all(value.is_integer() and 0 <= value <= MAX_STEPS for value, _ in steps)
        if not (are_counts or len(steps) <= max(0 if as_trained else 2, len(parsed.readings) / 3)):
            return None
        return next(((min(step.values()), max(step.values())) for step in steps.values() if len(step) > 1), None)


def _starts_with_number(text: str) -> bool:
    return bool(re.match(r"[<>≤≥=$€£¥ ]*\d", text))
