"""Reads the columns of values: clinical variables, features, the size, the clinical scores' inputs, and follow-up."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.cohort.columns import comparators, survival, titles
from harness.cohort.columns.cells import ColumnReader
from harness.cohort.columns.column import Column
from harness.cohort.columns.missing_codes import ColumnContent, missing_code_doubts
from harness.cohort.columns.numeric import holds_numbers
from harness.cohort.columns.roles import ColumnRoles
from harness.cohort.columns.ticks import tick_doubts
from harness.cohort.columns.timing import timing_doubts
from harness.cohort.model import FollowUp
from harness.doubts import Doubt
from harness.problems import Problem

MIN_NEW_ROWS_FOR_TICKS = 10
"""With a saved model, a column of only ticks (such as `x` or `1`) and blanks is doubted from this many rows on.

In a smaller table, a column may look like that by chance.
"""

AsTrained = Mapping[str, Sequence[str] | None]
"""By column, the categories that a saved model was trained with, or None for a column of numbers."""


@dataclass(frozen=True)
class ColumnValues:
    """The values of the included rows. Each sequence has one item for each row."""

    clinical: Mapping[str, Sequence[float | str | None]]
    feature_positions: Mapping[str, int]
    """By title, each feature's column in `features`."""
    features: np.ndarray
    comparator_values: Mapping[str, Sequence[float]]
    """The tumour's size and the inputs of the clinical scores, by column."""
    follow_ups: Mapping[str, Sequence[FollowUp | None]]
    """By endpoint."""
    true_risks: Sequence[float] | None
    units: Mapping[str, str]
    """By column, the unit of its numbers, where its cells name one."""
    problems: Sequence[Problem]
    doubts: Sequence[Doubt]


class ValueReader:
    """Reads each column of values as its role demands. Scores and follow-up are read only if `with_outcomes`."""

    def __init__(
        self,
        benchmark: Benchmark,
        roles: ColumnRoles,
        columns: Mapping[str, Column],
        *,
        with_outcomes: bool,
        as_trained: AsTrained,
        trained_units: Mapping[str, str],
    ) -> None:
        self._benchmark = benchmark
        self._columns = columns
        self._as_trained = as_trained
        self._row_count = len(columns[benchmark.patient].rows)

        self._clinical_names = benchmark.clinical_columns
        self._feature_names = roles.features
        self._size_names = [benchmark.size] if benchmark.size else []
        self._score_names = benchmark.score_columns if with_outcomes else []
        self._endpoints = benchmark.survival if with_outcomes else []

        measured_names = [name for name in self._clinical_names if name not in benchmark.categories]
        number_names = (*measured_names, *self._feature_names, *self._size_names, *self._score_names)
        self._reader = ColumnReader(
            [columns[name] for name in number_names], roles.general_missing_codes, trained_units
        )
        self._numbers_by_name: dict[str, list[float]] = {}

    def read(self) -> ColumnValues:
        """Reads all columns, and collects their problems and doubts. Call it once."""
        self._doubt_timing()
        clinical = {name: self._clinical_values(name) for name in sorted(self._clinical_names)}
        features = self._features()
        for name, values in clinical.items():
            self._doubt_ticks(name, values)
        for name, feature_values in zip(self._feature_names, features.T, strict=True):
            self._doubt_ticks(name, feature_values)
        comparator_values = self._comparator_values()
        follow_ups, survival_problems = self._follow_ups()
        true_risks = self._true_risks()
        return ColumnValues(
            clinical=clinical,
            feature_positions={name: position for position, name in enumerate(self._feature_names)},
            features=features,
            comparator_values=comparator_values,
            follow_ups=follow_ups,
            true_risks=true_risks,
            units=self._reader.units,
            problems=[*self._comparator_problems(comparator_values), *survival_problems, *self._reader.problems],
            doubts=self._reader.doubts,
        )

    def _doubt_timing(self) -> None:
        """Doubts the columns whose titles say that they were not known before surgery."""
        # A title such as "MVI, reader 1" names a reader's rating, not a pathology finding, so it is not checked.
        score_parts = [name for name in self._score_names if not titles.is_rating(name)]
        for name in dict.fromkeys((*self._clinical_names, *self._feature_names, *self._size_names, *score_parts)):
            self._reader.doubts += timing_doubts(self._benchmark, self._columns[name])

    def _clinical_values(self, name: str) -> Sequence[float | str | None]:
        """Reads a column as numbers or as categories: as in a saved model's training, or else by its cells."""
        column = self._columns[name]
        trained_categories = self._as_trained.get(name)
        if name in self._as_trained:
            is_numeric = trained_categories is None
        else:
            is_numeric = name not in self._benchmark.categories and holds_numbers(column)
        if is_numeric:
            return self._numbers(name)
        return self._reader.categories(column, trained_categories)

    def _features(self) -> np.ndarray:
        """One row for each lesion. Each column is read alone and not kept, since there may be millions of cells."""
        features = np.empty((self._row_count, len(self._feature_names)))
        for position, name in enumerate(self._feature_names):
            features[:, position] = self._read_numbers(name, "feature")
            self._columns[name].forget_cells()
        return features

    def _doubt_ticks(self, name: str, values: Collection[float | str | None]) -> None:
        """Doubts a column in which a finding is ticked where it is present, and left blank elsewhere."""
        has_too_few_rows = name in self._as_trained and self._row_count < MIN_NEW_ROWS_FOR_TICKS
        if not has_too_few_rows and name not in self._benchmark.categories:
            self._reader.doubts += tick_doubts(self._columns[name], values)

    def _comparator_values(self) -> dict[str, list[float]]:
        """Reads the size and the inputs of the clinical scores, by column. An input may be a word such as `present`."""
        comparator_values = {}
        for name in self._score_names:
            comparator_values[name] = comparators.as_ones_and_zeros(self._columns[name]) or self._numbers(name)
        for name in self._size_names:
            comparator_values[name] = self._numbers(name)
        return comparator_values

    def _comparator_problems(self, comparator_values: Mapping[str, Sequence[float]]) -> list[Problem]:
        problems: list[Problem] = []
        for name in self._size_names:
            problems += comparators.size_problems(self._columns[name], comparator_values[name])
        if self._score_names:
            problems += comparators.score_problems(self._benchmark, self._columns, comparator_values)
        return problems

    def _follow_ups(self) -> tuple[dict[str, list[FollowUp | None]], list[Problem]]:
        """By endpoint, each row's follow-up; and the problems of the times and events."""
        follow_ups = {}
        problems: list[Problem] = []
        for endpoint in self._endpoints:
            times = self._numbers(endpoint.time)
            event_column = self._columns[endpoint.event]
            follow_ups[endpoint.title] = survival.follow_ups(endpoint, times, event_column)
            problems += survival.time_problems(self._columns[endpoint.time], times)
            problems += survival.event_problems(endpoint, event_column)
            self._reader.doubts += survival.unknown_event_doubts(endpoint, event_column)
        return follow_ups, problems

    def _true_risks(self) -> list[float] | None:
        name = self._benchmark.true_risk
        if name is None or name not in self._columns:
            return None
        return self._numbers(name)

    def _numbers(self, name: str) -> list[float]:
        """The numbers of a column other than a feature. They are cached, or a second role would repeat the doubts."""
        if name not in self._numbers_by_name:
            is_time = any(name == endpoint.time for endpoint in self._benchmark.survival)
            self._numbers_by_name[name] = self._read_numbers(name, "time" if is_time else "measurement").tolist()
        return self._numbers_by_name[name]

    def _read_numbers(self, name: str, content: ColumnContent) -> np.ndarray:
        column = self._columns[name]
        values = self._reader.numbers(column, as_trained=name in self._as_trained)
        self._reader.doubts += missing_code_doubts(column, values, content)
        return values
