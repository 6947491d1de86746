"""Which of a table's columns the benchmark file means."""

import fnmatch
import re

from harness.cohort.benchmark import EVERY_COLUMN, Benchmark
from harness.cohort.columns.column import NA_SPELLINGS
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.config import did_you_mean
from harness.errors import InputError

DIAGNOSTICS = re.compile("diagnostics_|general_info_")
"""PyRadiomics' notes on its own work: versions, settings and counts of voxels."""


def named_columns(benchmark: Benchmark, labelled: bool) -> list[str]:
    """The ids first."""
    named = [benchmark.patient, benchmark.lesion, benchmark.site, *benchmark.file_columns, *benchmark.choice_columns]
    if labelled and benchmark.label:
        named += [benchmark.label.column, benchmark.fold_column, benchmark.true_risk, *benchmark.survival_columns]
    named += [column for own in value_columns(benchmark, labelled).values() for column in own]
    return [column for column in named if column]


def value_columns(benchmark: Benchmark, labelled: bool) -> dict[str, list[str]]:
    """By their key, the columns that are named for their values. Scores serve only where there are labels."""
    return {
        "`clinical`": benchmark.clinical_columns,
        "`size`": [benchmark.size] if benchmark.size else [],
        "[scores]": benchmark.score_columns if labelled else [],
    }


class Roles:
    """Raises InputError for every name that fits no column."""

    def __init__(self, benchmark: Benchmark, table: Spreadsheet, labelled: bool) -> None:
        self._benchmark, self._table = benchmark, table
        self._plain_titles = {title: normalised_text(title) for title in table.header if title}
        self._exact = {key: title for title, key in self._plain_titles.items()}
        self.general_codes = benchmark.missing_codes.get(EVERY_COLUMN, [])
        self._problems: list[str] = []
        self.positions: dict[str, int] = {}
        values = value_columns(benchmark, labelled)
        for name in (named := named_columns(benchmark, labelled)):
            self._find(name)
        label = benchmark.label.column if benchmark.label else None
        outcomes = (label, benchmark.true_risk, *benchmark.survival_columns)
        secret = {
            normalised_text(column) for column in (benchmark.patient, *outcomes, *benchmark.file_columns) if column
        }
        self._problems += [
            f"{key} lists {name!r}, but no method may see an id, a file name, the label or the survival"
            for key, names in values.items()
            for name in names
            if normalised_text(name) in secret
        ]
        self.features = self._match_features(secret | set(map(normalised_text, (*named, *benchmark.score_columns))))
        self._missing = self._match_missing()
        if self._problems:
            raise InputError(self._problems)

    def missing(self, name: str) -> list[str]:
        """The further texts that count as empty in this column."""
        return [*self.general_codes, *self._missing.get(normalised_text(name), ())]

    def _find(self, name: str) -> None:
        try:
            self.positions[name] = self._table.column(name)
        except InputError as error:
            self._problems += error.problems

    def _matches(self, pattern: str) -> list[str]:
        glob = normalised_text(pattern)
        if glob in self._exact and "*" not in glob:  # A bundle names thousands of features, one by one.
            return [self._exact[glob]]
        return [title for title, key in self._plain_titles.items() if key == glob or fnmatch.fnmatchcase(key, glob)]

    def _match_features(self, reserved: set[str]) -> list[str]:
        """A wide pattern such as `*` never takes the label, or a column with another role."""
        names: set[str] = set()
        diagnostics = self._diagnostics()
        for pattern in self._benchmark.features:
            skipped = reserved if DIAGNOSTICS.search(normalised_text(pattern)) else reserved | diagnostics
            matched = [title for title in self._matches(pattern) if normalised_text(title) not in skipped]
            if not matched:
                self._problems.append(f"{self._table.path}: no column matches the `features` pattern {pattern!r}")
            names.update(matched)
        for name in names:
            self._find(name)
        return sorted(names, key=normalised_text)

    def _diagnostics(self) -> set[str]:
        """Those of an export as PyRadiomics wrote it. Where only numbers are left, somebody has chosen to keep them."""
        notes = {
            i: normalised_text(title)
            for i, title in enumerate(self._table.header)
            if DIAGNOSTICS.search(normalised_text(title))
        }
        empty = set(map(normalised_text, (*NA_SPELLINGS, *self.general_codes)))
        cells = (row.cells[i] for row in self._table.rows for i in notes)
        has_text = any(not numbers.readings(cell) and normalised_text(cell) not in empty for cell in cells)
        return set(notes.values()) if has_text else set()

    def _match_missing(self) -> dict[str, list[str]]:
        codes: dict[str, list[str]] = {}
        for pattern, own in self._benchmark.missing_codes.items():
            matched = self._matches(pattern)
            if not matched:
                hint = did_you_mean(pattern, self._table.header)
                self._problems.append(f"{self._table.path}: `missing` names {pattern!r}, which is no column{hint}")
            for title in matched if pattern != EVERY_COLUMN else ():
                codes.setdefault(normalised_text(title), []).extend(own)
        return codes
