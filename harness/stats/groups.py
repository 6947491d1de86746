"""Tests of whether groups of patients differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

LEAST_EXPECTED = 5
PERMUTATIONS = 9999


class GroupTest(NamedTuple):
    test: str
    p: float


def compare_numbers(groups: Sequence[np.ndarray]) -> GroupTest | None:
    """Welch's t where two groups both pass Shapiro and Wilk's test of normality; otherwise by ranks."""
    groups = [group for group in groups if group.size]
    if len(groups) < 2 or np.ptp(np.concatenate(groups)) == 0:
        return None
    if len(groups) > 2:
        return GroupTest("Kruskal–Wallis", float(stats.kruskal(*groups).pvalue))
    if all(group.size >= 8 and np.ptp(group) > 0 and stats.shapiro(group).pvalue > 0.05 for group in groups):
        return GroupTest("Welch's t", float(stats.ttest_ind(*groups, equal_var=False).pvalue))
    return GroupTest("Mann–Whitney", float(stats.mannwhitneyu(*groups).pvalue))


def compare_counts(counts: np.ndarray) -> GroupTest | None:
    """Pearson's chi-square, unless an expected count is too small for it."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return None
    found = stats.chi2_contingency(counts, correction=False)
    expected = found.expected_freq
    if expected.min() >= LEAST_EXPECTED:
        return GroupTest("chi-square", float(found.pvalue))
    if counts.shape == (2, 2):
        return GroupTest("Fisher's exact", float(stats.fisher_exact(counts).pvalue))
    drawn = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=0).rvs(PERMUTATIONS)
    as_extreme = ((drawn - expected) ** 2 / expected).sum(axis=(1, 2)) >= found.statistic - 1e-9
    return GroupTest("chi-square, permuted", (1 + int(as_extreme.sum())) / (1 + PERMUTATIONS))


def associations(labels: np.ndarray, values: np.ndarray) -> dict[int, tuple[float, float, int]]:
    """For each column that can be tested: its AUC, its Mann–Whitney p-value and the patients with a value."""
    known = np.isfinite(values)
    found = {}
    alike: dict[bytes, list[int]] = {}
    for column, rows in enumerate(np.ascontiguousarray(known.T)):
        alike.setdefault(rows.tobytes(), []).append(column)
    # Columns that lack the same patients are tested in one call, since there may be ten thousand.
    for own in map(np.array, alike.values()):
        rows = known[:, own[0]]
        if np.unique(labels[rows]).size < 2:
            continue
        columns = own[np.ptp(values[np.ix_(rows, own)], axis=0) > 0]
        if columns.size:
            positives, negatives = (values[np.ix_(rows & (labels == label), columns)] for label in (1, 0))
            tests = stats.mannwhitneyu(positives, negatives, method="asymptotic")
            for column, u, p in zip(columns.tolist(), tests.statistic.tolist(), tests.pvalue.tolist(), strict=True):
                found[column] = (u / (len(positives) * len(negatives)), p, int(rows.sum()))
    return found
