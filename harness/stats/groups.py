"""Tests of whether groups of patients differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from harness.stats.concordance import auc_of_pairs

TWO_GROUPS = 2
LEAST_FOR_NORMALITY_TEST = 8
"""A group with fewer patients is not taken to be normal."""
NORMALITY_ALPHA = 0.05
"""A group is taken to be normal if the p-value of Shapiro and Wilk's test is above this."""
LEAST_EXPECTED = 5
"""The smallest expected count in a cell for which the chi-square distribution is trusted."""
PERMUTATIONS = 9999
ROUNDING = 1e-9
"""Statistics that differ by less than this count as equal."""


class GroupTest(NamedTuple):
    """The name of the test that suits the data, and its p-value."""

    test: str
    p: float


class ColumnTest(NamedTuple):
    """How well one column separates the positive from the negative patients."""

    auc: float
    p: float
    """The p-value of Mann and Whitney's test."""
    patients: int
    """The number of patients who have a value in the column."""


def compare_numbers(groups: Sequence[np.ndarray]) -> GroupTest | None:
    """Tests whether a number differs between groups. Gives None where there is nothing to compare.

    Two groups that both look normal get Welch's t test. All others are compared by ranks.
    """
    groups = [group for group in groups if group.size]
    if len(groups) < TWO_GROUPS or np.ptp(np.concatenate(groups)) == 0:
        return None
    if len(groups) > TWO_GROUPS:
        return GroupTest("Kruskal–Wallis", float(stats.kruskal(*groups).pvalue))
    if all(_looks_normal(group) for group in groups):
        return GroupTest("Welch's t", float(stats.ttest_ind(*groups, equal_var=False).pvalue))
    return GroupTest("Mann–Whitney", float(stats.mannwhitneyu(*groups).pvalue))


def _looks_normal(values: np.ndarray) -> bool:
    can_be_tested = values.size >= LEAST_FOR_NORMALITY_TEST and np.ptp(values) > 0
    return bool(can_be_tested and stats.shapiro(values).pvalue > NORMALITY_ALPHA)


def compare_counts(counts: np.ndarray) -> GroupTest | None:
    """Tests whether the rows and columns of a table of counts are related. None where there is nothing to compare.

    The test is Pearson's chi-square, unless an expected count is too small for it.
    """
    is_used_row = counts.any(axis=1)
    is_used_column = counts.any(axis=0)
    counts = counts[is_used_row][:, is_used_column]
    if min(counts.shape) < TWO_GROUPS:
        return None
    pearson = stats.chi2_contingency(counts, correction=False)
    if pearson.expected_freq.min() >= LEAST_EXPECTED:
        return GroupTest("chi-square", float(pearson.pvalue))
    if counts.shape == (2, 2):
        return GroupTest("Fisher's exact", float(stats.fisher_exact(counts).pvalue))
    return GroupTest("chi-square, permuted", _permutation_p(counts, pearson.expected_freq, pearson.statistic))


def _permutation_p(counts: np.ndarray, expected: np.ndarray, chi_square: float) -> float:
    """The share of the random tables with the same sums of rows and columns whose chi-square is at least as large."""
    random_tables = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=0).rvs(PERMUTATIONS)
    random_chi_squares = ((random_tables - expected) ** 2 / expected).sum(axis=(1, 2))
    as_extreme = int((random_chi_squares >= chi_square - ROUNDING).sum())
    return (1 + as_extreme) / (1 + PERMUTATIONS)


def associations(labels: np.ndarray, values: np.ndarray) -> dict[int, ColumnTest]:
    """Tests each column of `values` against the labels, and gives the results by the column's position.

    A column is left out if it is constant, or if the patients who have a value in it are all of one class.
    """
    has_value = np.isfinite(values)
    # Columns that lack the same patients are tested in one call, since there may be ten thousand.
    columns_by_gaps: dict[bytes, list[int]] = {}
    for column, column_has_value in enumerate(np.ascontiguousarray(has_value.T)):
        columns_by_gaps.setdefault(column_has_value.tobytes(), []).append(column)
    tests: dict[int, ColumnTest] = {}
    for columns in columns_by_gaps.values():
        tests |= _test_columns(labels, values, has_value[:, columns[0]], np.array(columns))
    return tests


def _test_columns(
    labels: np.ndarray, values: np.ndarray, has_value: np.ndarray, columns: np.ndarray
) -> dict[int, ColumnTest]:
    """Tests some columns in which the same patients have a value."""
    if np.unique(labels[has_value]).size < TWO_GROUPS:
        return {}
    varies = np.ptp(values[np.ix_(has_value, columns)], axis=0) > 0
    columns = columns[varies]
    if not columns.size:
        return {}
    positives = values[np.ix_(has_value & (labels == 1), columns)]
    negatives = values[np.ix_(has_value & (labels == 0), columns)]
    mann_whitney = stats.mannwhitneyu(positives, negatives, method="asymptotic")
    statistics = mann_whitney.statistic.tolist()
    p_values = mann_whitney.pvalue.tolist()
    patients = int(has_value.sum())
    tests = {}
    for column, concordant_pairs, p_value in zip(columns.tolist(), statistics, p_values, strict=True):
        auc = auc_of_pairs(concordant_pairs, positives=len(positives), negatives=len(negatives))
        tests[column] = ColumnTest(auc, p_value, patients)
    return tests
