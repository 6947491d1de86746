"""Which of a table's columns the benchmark file means."""

import fnmatch
import re
from collections.abc import Iterator

from harness.cohort.benchmark import EVERY_COLUMN, Benchmark
from harness.cohort.columns.column import NA_SPELLINGS
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import UNKNOWN_COLUMN, Spreadsheet
from harness.config import did_you_mean
from harness.errors import InputError
from harness.problems import Action, Problem, Remedy

FORBIDDEN_COLUMN = "forbidden column"
UNMATCHED_PATTERN = "unmatched pattern"

DIAGNOSTICS = re.compile("diagnostics_|general_info_")
"""PyRadiomics' notes on its own work: versions, settings and counts of voxels."""


def named_columns(benchmark: Benchmark, labelled: bool) -> list[str]:
    """The titles that the benchmark file names one by one, that of the patient ids first.

    The label, the folds, the scores and the follow-up are among them only if the cohort is to be `labelled`.
    """
    names = [benchmark.patient, benchmark.lesion, benchmark.site, *benchmark.file_columns, *benchmark.choice_columns]
    if labelled and benchmark.label:
        names += [benchmark.label.column, benchmark.fold_column, benchmark.true_risk, *benchmark.survival_columns]
    for value_names in _value_columns(benchmark, labelled).values():
        names += value_names
    return [name for name in names if name]


def remedies_to_drop(benchmark: Benchmark, name: str) -> tuple[Remedy, ...]:
    """The changes to the benchmark file that keep a column from the methods: one for each key that names it."""
    lists = {"clinical": benchmark.clinical, "features": benchmark.features}
    lists |= {f"clinical_sets.{set_name}": names for set_name, names in benchmark.clinical_sets.items()}
    remedies = []
    for key, listed_names in lists.items():
        for listed in listed_names:
            if normalised_text(listed) == normalised_text(name):
                remedies.append(Remedy(Action.REMOVE_FROM_KEY, key, listed))
    if name == benchmark.size:
        remedies.append(Remedy(Action.SET_KEY, "size"))
    for score_name, weights in benchmark.scores.items():
        if name in weights:
            remedies.append(Remedy(Action.SET_KEY, f"scores.{score_name}"))
    if not remedies:  # Then a pattern matches it.
        remedies.append(Remedy(Action.SET_KEY, "features"))
    return tuple(remedies)


def _value_columns(benchmark: Benchmark, labelled: bool) -> dict[str, list[str]]:
    """The columns whose values reach a method or a score, by their key as a message writes it."""
    return {
        "`clinical`": benchmark.clinical_columns,
        "`size`": [benchmark.size] if benchmark.size else [],
        "[scores]": benchmark.score_columns if labelled else [],
    }


class ColumnRoles:
    """The benchmark file's titles and patterns, matched to a table's columns.

    Raises InputError with every name that fits no column, or that no method may see.
    """

    def __init__(self, benchmark: Benchmark, table: Spreadsheet, labelled: bool) -> None:
        self._benchmark = benchmark
        self._table = table
        self._normalised_titles = {title: normalised_text(title) for title in table.header if title}
        self._title_by_normalised = {normalised: title for title, normalised in self._normalised_titles.items()}
        self._problems: list[Problem] = []

        self.general_missing_codes = benchmark.missing_codes.get(EVERY_COLUMN, [])
        """What `missing` empties in every column."""
        self.positions: dict[str, int] = {}
        """By name, where each named column and each feature is among the table's columns."""
        names = named_columns(benchmark, labelled)
        for name in names:
            self._locate(name)
        self._problems += self._forbidden_columns(labelled)

        with_another_role = _hidden_titles(benchmark) | set(map(normalised_text, (*names, *benchmark.score_columns)))
        self.features = self._match_features(with_another_role)
        """The titles that the `features` patterns match, sorted."""
        self._codes_by_title = self._match_missing_codes()
        if self._problems:
            raise InputError(self._problems)

    def missing_codes(self, name: str) -> list[str]:
        """The texts that the benchmark file's `missing` makes count as empty in this column."""
        return [*self.general_missing_codes, *self._codes_by_title.get(normalised_text(name), ())]

    def _locate(self, name: str) -> None:
        """Adds the column to `positions`, or records the problem that keeps it from being found."""
        try:
            self.positions[name] = self._table.column(name)
        except InputError as error:
            self._problems += error.details

    def _forbidden_columns(self, labelled: bool) -> Iterator[Problem]:
        hidden_titles = _hidden_titles(self._benchmark)
        for key, names in _value_columns(self._benchmark, labelled).items():
            for name in names:
                if normalised_text(name) in hidden_titles:
                    message = (
                        f"{key} lists {name!r}, but no method may see an id, a file name, the label or the survival"
                    )
                    remedies = remedies_to_drop(self._benchmark, name)
                    yield Problem(FORBIDDEN_COLUMN, message, file=self._table.path, column=name, remedies=remedies)

    def _matching_titles(self, pattern: str) -> list[str]:
        """The table's titles that equal the pattern, or fit it as a glob. Case and spacing do not count."""
        pattern = normalised_text(pattern)
        if pattern in self._title_by_normalised and "*" not in pattern:
            return [self._title_by_normalised[pattern]]  # A shortcut: a bundle names thousands of features one by one.
        return [
            title
            for title, normalised in self._normalised_titles.items()
            if normalised == pattern or fnmatch.fnmatchcase(normalised, pattern)
        ]

    def _match_features(self, with_another_role: set[str]) -> list[str]:
        """The features' titles. A wide pattern such as `*` never takes the label, or a column with another role."""
        diagnostics = self._diagnostics_titles()
        features: set[str] = set()
        for pattern in self._benchmark.features:
            asks_for_diagnostics = DIAGNOSTICS.search(normalised_text(pattern))
            skipped = with_another_role if asks_for_diagnostics else with_another_role | diagnostics
            matches = [title for title in self._matching_titles(pattern) if normalised_text(title) not in skipped]
            if not matches:
                cause = f"no column matches the `features` pattern {pattern!r}"
                remedies = [Remedy(Action.REMOVE_FROM_KEY, "features", pattern), Remedy(Action.SET_KEY, "features")]
                self._problems.append(self._table.problem(UNMATCHED_PATTERN, cause, remedies=remedies))
            features.update(matches)
        for title in features:
            self._locate(title)
        return sorted(features, key=normalised_text)

    def _diagnostics_titles(self) -> set[str]:
        """The normalised titles of PyRadiomics' diagnostics, in an export as PyRadiomics wrote it.

        Such an export has diagnostics with text, such as versions. If all diagnostics columns hold only numbers,
        somebody has chosen to keep them, and the set is empty.
        """
        titles = [normalised_text(title) for title in self._table.header]
        positions = [position for position, title in enumerate(titles) if DIAGNOSTICS.search(title)]
        empty = set(map(normalised_text, (*NA_SPELLINGS, *self.general_missing_codes)))
        cells = (row.cells[position] for row in self._table.rows for position in positions)
        has_text = any(not numbers.readings(cell) and normalised_text(cell) not in empty for cell in cells)
        if not has_text:
            return set()
        return {titles[position] for position in positions}

    def _match_missing_codes(self) -> dict[str, list[str]]:
        """By normalised title, the codes that `missing` gives for some columns only."""
        codes_by_title: dict[str, list[str]] = {}
        for pattern, codes in self._benchmark.missing_codes.items():
            if pattern == EVERY_COLUMN:
                continue
            matches = self._matching_titles(pattern)
            if not matches:
                cause = f"`missing` names {pattern!r}, which is no column{did_you_mean(pattern, self._table.header)}"
                remedies = [Remedy(Action.SET_KEY, "missing")]
                self._problems.append(self._table.problem(UNKNOWN_COLUMN, cause, column=pattern, remedies=remedies))
            for title in matches:
                codes_by_title.setdefault(normalised_text(title), []).extend(codes)
        return codes_by_title


def _hidden_titles(benchmark: Benchmark) -> set[str]:
    """The normalised titles of the columns that no method may see: ids, outcomes and file names."""
    label = benchmark.label.column if benchmark.label else None
    names = (benchmark.patient, label, benchmark.true_risk, *benchmark.survival_columns, *benchmark.file_columns)
    return {normalised_text(name) for name in names if name}
