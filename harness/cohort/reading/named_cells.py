"""A table's cells, looked up by the names that the benchmark file gives their columns."""

from collections.abc import Sequence

from harness.cohort.benchmark import Benchmark
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.column import NA_SPELLINGS, Column, empty_texts
from harness.cohort.columns.roles import ColumnRoles
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.problems import CORRECT_TABLE, Problem, Remedy


class NamedCells:
    """A table together with its benchmark file. Raises InputError if the file's names do not fit the table."""

    def __init__(self, benchmark: Benchmark, table: Spreadsheet, labelled: bool) -> None:
        self.benchmark = benchmark
        self.table = table
        self.roles = ColumnRoles(benchmark, table, labelled)
        self._empty_texts_by_column: dict[str, set[str]] = {}

    def text(self, row: SheetRow, column: str | None) -> str:
        """The cell as it is typed. It is empty for a column that the benchmark file does not name or use."""
        if column not in self.roles.positions:
            return ""
        return str(row.cells[self.roles.positions[column]])

    def filled_text(self, row: SheetRow, column: str | None) -> str:
        """The cell as it is typed, or "" if it marks a missing value, such as `NA`."""
        text = self.text(row, column)
        if not column or not text:
            return ""
        if column not in self._empty_texts_by_column:
            self._empty_texts_by_column[column] = empty_texts(self.roles.missing_codes(column))
        return "" if canonical(text) in self._empty_texts_by_column[column] else text

    def patient(self, row: SheetRow) -> str:
        """The row's patient id, or "" if it has none. The benchmark's `missing` codes do not apply to ids."""
        text = self.text(row, self.benchmark.patient)
        return "" if normalised_text(text) in NA_SPELLINGS else text

    def lesion_name(self, row: SheetRow) -> str:
        return self.text(row, self.benchmark.lesion)

    def columns(self, rows: Sequence[SheetRow]) -> dict[str, Column]:
        """By name, every column that the benchmark file uses, cut down to these rows."""
        benchmark = self.benchmark
        patients = [self.patient(row) for row in rows]
        may_be_categories = set(benchmark.clinical_columns) - {benchmark.size, *benchmark.score_columns}
        return {
            name: Column(
                self.table,
                rows,
                index,
                name,
                missing=self.roles.missing_codes(name),
                patients=patients,
                may_be_categories=name in may_be_categories,
            )
            for name, index in self.roles.positions.items()
        }

    def problem(
        self, kind: str, row: SheetRow, column: str, cause: str, remedies: Sequence[Remedy] = (CORRECT_TABLE,)
    ) -> Problem:
        """A problem with one cell."""
        index = self.roles.positions[column]
        return self.table.row_problem(kind, row, cause, column=index, patient=self.patient(row), remedies=remedies)
