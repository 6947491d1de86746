"""The meaning of cells: missing values, labels, numbers and categories."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.cohort import categories, numbers
from harness.cohort.benchmark import Label
from harness.cohort.categories import canonical
from harness.cohort.table import Row, Table
from harness.errors import InputError

NA_SPELLINGS = ("", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>")
# Among categories, "-" often means negative.
NO_NUMBER = ("-", "--", "–", "—", "/", ".", "?")
NO_LABEL = "no label"


def label_meanings(label: Label, missing: Sequence[str]) -> dict[str, int | str]:
    """Each accepted spelling with its class, or with the reason it excludes the patient."""
    stated: dict[str, int | str] = {}
    for meaning, values in ((1, label.positive), (0, label.negative), ("excluded label", label.exclude)):
        for value in values:
            if not value.strip() and isinstance(meaning, int):
                raise InputError("[label]: an empty label cannot stand for a class")
            if stated.setdefault(canonical(value), meaning) != meaning:
                raise InputError(f"[label]: {value!r} is given two meanings")
    usual: dict[str, int | str] = dict.fromkeys(map(canonical, (*NA_SPELLINGS, *missing)), NO_LABEL)
    if not label.positive:
        usual = dict.fromkeys(("1", "yes", "true"), 1) | usual
    if not label.negative:
        usual = dict.fromkeys(("0", "no", "false"), 0) | usual
    return usual | stated


@dataclass
class Cells:
    """Reads whole columns of `rows`, and adds what is wrong with them to `problems`."""

    table: Table
    rows: Sequence[Row]
    missing: Sequence[str]
    number_columns: Sequence[int]
    """Where to look for the table's decimal mark when a column does not show its own."""
    problems: list[str] = field(default_factory=list)

    def categories(self, column: int, known: Sequence[str] | None = None) -> list[str | None]:
        texts = [None if self.is_missing(row.cells[column]) else canonical(row.cells[column]) for row in self.rows]
        names = categories.as_known(set(filter(None, texts)), known or ())
        return [names[text] if text else None for text in texts]

    def numbers(self, column: int) -> list[float]:
        read = self._readings(column)
        marks = numbers.proven_marks(read.values())
        values = [math.nan] * len(self.rows)
        for index, cell in read.items():
            value = numbers.settle(cell, marks)
            if value is None and cell and not marks:
                value = numbers.settle(cell, self._table_marks or self._default_marks(self.rows[index], column, read))
            if value is None:
                self._refuse(self.rows[index], column, cell)
            else:
                values[index] = value
        self._refuse_cut_off(column, values)
        return values

    def holds_numbers(self, column: int) -> bool:
        """Stray text must not turn a measurement into categories, so the doubtful count as numbers."""
        read = self._readings(column)
        numeric = [self.rows[index].cells[column] for index, cell in read.items() if cell]
        texts = {self.rows[index].cells[column] for index, cell in read.items() if not cell}
        if all(map(numbers.bound, numeric)) and len(set(map(numbers.bound, numeric))) == 2 and len(set(numeric)) == 2:
            return False  # split at a cut-off, such as <=400 and >400
        with_units = sum(text.lstrip("<>≤≥=$€£¥ ")[:1].isdigit() for text in texts)
        return len(set(numeric)) > 2 or 2 * len(numeric) > len(read) or with_units > 8

    def _readings(self, column: int) -> dict[int, dict[str, float]]:
        cells = enumerate(row.cells[column] for row in self.rows)
        return {i: numbers.readings(cell) for i, cell in cells if not (self.is_missing(cell) or cell in NO_NUMBER)}

    def is_missing(self, cell: str) -> bool:
        return canonical(cell) in self._missing_spellings

    @cached_property
    def _missing_spellings(self) -> set[str]:
        return set(map(canonical, (*NA_SPELLINGS, *self.missing)))

    @cached_property
    def _table_marks(self) -> set[str]:
        return numbers.proven_marks(c for column in self.number_columns for c in self._readings(column).values())

    def _default_marks(self, row: Row, column: int, read: dict[int, dict[str, float]]) -> set[str]:
        # Semicolons come from the locales that write a thousand as 1.000; so may a lone 1.210 among whole numbers.
        whole = sum(self.rows[index].cells[column].isdigit() for index in read)
        doubtful = self.table.separator == ";" or (self.table.separator != "," and 2 * whole > len(read))
        return {"."} if "." in row.cells[column] and not doubtful else set()

    def _refuse_cut_off(self, column: int, values: Sequence[float]) -> None:
        """Taking the bound would make `<=400` and `>400` the same number."""
        sides = [(numbers.bound(row.cells[column]), value, row) for row, value in zip(self.rows, values, strict=True)]
        below = {value: row for side, value, row in sides if side == "<"}
        if clash := next(((row, below[value]) for side, value, row in sides if side == ">" and value in below), None):
            self.problems.append(
                f"{self.table.where(clash[0], column)}: {clash[0].cells[column]!r} and {clash[1].cells[column]!r} are "
                "two sides of a cut-off, not measurements; list the column under `categories`"
            )

    def _refuse(self, row: Row, column: int, cell: dict[str, float]) -> None:
        if cell:
            why = f"could be {cell['.']:g} or {cell[',']:g}; write it without a thousands mark, or add a decimal"
        else:
            why = "is not a number; correct it, add it to `missing`, or list the column under `categories`"
        self.problems.append(f"{self.table.where(row, column)}: {row.cells[column]!r} {why}")
