"""One column of the included patients' cells, and the numbers that they may mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.cohort.columns import units
from harness.cohort.columns.categories import canonical
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import SheetRow
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.doubts import Doubt, DoubtKind
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy

NA_SPELLINGS = ("", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>")
"""These count as an empty cell in every column."""
NO_NUMBER = ("-", "--", "–", "—", "/", ".", "?")
"""These count as an empty cell only among numbers. Among categories, "-" often means negative."""


def empty_texts(missing: Sequence[str]) -> set[str]:
    """The canonical texts that count as an empty cell, given the further ones that `missing` lists."""
    return {*NA_SPELLINGS, *map(canonical, missing)}


@dataclass(frozen=True)
class ParsedColumn:
    """A column's cells, read one by one as numbers. Every key is a position among the column's cells."""

    readings: dict[int, numbers.Readings]
    """For each cell that is not empty, its value under each decimal mark. For a text, the mapping is empty."""
    units: dict[int, str]
    """The unit of each cell that names one."""
    emptied: dict[int, float]
    """The numbers that count as empty, since `missing` lists them."""


@dataclass(frozen=True)
class Column:
    """One column of a table, cut down to the given rows. A position counts among those rows."""

    table: Spreadsheet
    rows: Sequence[SheetRow]
    index: int
    """Its position among the table's columns."""
    name: str
    """Its title as the benchmark file spells it."""
    missing: Sequence[str]
    """The further texts that count as empty here, from the benchmark file's `missing`."""
    patients: Sequence[str] = ()
    """The id in each row, if problems are to name the patient."""
    may_be_categories: bool = False
    """Whether listing the column under `categories` would spare it from being read as numbers."""

    @cached_property
    def cells(self) -> list[str]:
        return [row.cells[self.index] for row in self.rows]

    def forget_cells(self) -> None:
        """Frees the memory of the cached `cells`."""
        vars(self).pop("cells", None)

    @cached_property
    def has_numeric_missing_code(self) -> bool:
        """Whether `missing` lists anything that reads as a number, such as `-999`, `9,999` or `>400`."""
        return any(map(numbers.readings, self.missing))

    @cached_property
    def missing_numbers(self) -> set[float]:
        """The numbers that `missing` lists."""
        plain_codes = [code for code in self.missing if not numbers.bound_sign(code)]
        values = [numbers.single_value(numbers.readings(code)) for code in plain_codes]
        return {value for value in values if value is not None}

    @property
    def title(self) -> str:
        """Its title as the table spells it."""
        return self.table.header[self.index]

    @property
    def group(self) -> str:
        """What stands above the title, such as `Postoperative`."""
        return self.table.groups[self.index]

    def texts(self) -> list[str | None]:
        """The canonical text of each cell, or None for a cell that counts as empty."""
        empty = empty_texts(self.missing)
        text_of: dict[str, str | None] = {}
        for cell in set(self.cells):
            text = canonical(cell)
            text_of[cell] = None if text in empty else text
        return [text_of[cell] for cell in self.cells]

    def parse(self) -> ParsedColumn:
        """Reads each cell by itself as a number, which may have a unit."""
        parsed = ParsedColumn(readings={}, units={}, emptied={})
        empty = empty_texts(self.missing).union(NO_NUMBER)
        for position, cell in enumerate(self.cells):
            readings = numbers.readings(cell)
            if readings and not self.has_numeric_missing_code:  # A shortcut for most cells.
                parsed.readings[position] = readings
                continue

            value = None if numbers.bound_sign(cell) else numbers.single_value(readings)
            if canonical(cell) in empty or value in self.missing_numbers:
                if value is not None:
                    parsed.emptied[position] = value
                continue

            if not readings:
                number, unit = units.split_off_unit(cell)
                readings = numbers.readings(number) if unit else {}
                if readings:
                    parsed.units[position] = unit
            parsed.readings[position] = readings
        return parsed

    def problem(self, kind: str, position: int, cause: str, remedies: Sequence[Remedy] = (CORRECT_TABLE,)) -> Problem:
        """A problem with the cell at this position."""
        patient = self.patients[position] if self.patients else None
        row = self.rows[position]
        return self.table.row_problem(kind, row, cause, column=self.index, patient=patient, remedies=remedies)

    def doubt(self, kind: DoubtKind, position: int, cause: str, remedies: Sequence[Remedy] = (CORRECT_TABLE,)) -> Doubt:
        """A doubt about the whole column, of which the cell at this position is the first example.

        It names no patient, since it would then be counted, and noted in predictions, for that patient alone.
        """
        row = self.rows[position]
        message = f"{self.table.where(row, self.index)}: {cause}"
        return Doubt(kind, message, column=self.name, row=row.number, remedies=tuple(remedies))

    def remedy_as_missing(self, text: str) -> Remedy:
        """The remedy that makes this text count as empty, in this column only."""
        return Remedy(Action.ADD_TO_KEY, f"missing.{self.name}", text)

    def remedies_as_categories(self) -> list[Remedy]:
        """The remedy that makes this a column of categories, or none if it must hold numbers."""
        if not self.may_be_categories:
            return []
        return [Remedy(Action.ADD_TO_KEY, "categories", self.name)]
