"""Which entries could be the best on one cohort, and which ranks each could hold, from paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from harness.stats.auc import NO_VARIANCE, Estimate, paired_difference
from harness.stats.delong import Placements

ALPHA = 0.05
"""The level of significance."""
DRAWS = 20_000
"""The number of random draws in a simulation. Hsu's critical value is then good to about 0.01."""
EQUAL_WITHIN = 1e-12
"""AUCs that differ by less than this count as equal."""


@dataclass(frozen=True)
class Standing:
    """An entry's rank by its AUC, and the range of ranks that it could truly hold."""

    rank: int
    low: int
    """One more than the number of entries that are shown to be better."""
    high: int
    """The number of all entries, minus the number of those that are shown to be worse."""

    @property
    def could_be_best(self) -> bool:
        return self.low == 1


def pair_differences(entries: Sequence[Placements]) -> Mapping[tuple[int, int], Estimate]:
    """Each entry's AUC minus that of each later entry, by the positions of the two."""
    pairs = combinations(range(len(entries)), 2)
    return {(first, second): paired_difference(entries[first], entries[second]) for first, second in pairs}


def standings_in_cohort(entries: Sequence[Placements]) -> list[Standing]:
    """Ranks the entries, and tests which of them are better than others. The standings are in the entries' order.

    The test is Hsu's multiple comparisons with the best (Annals of Statistics 1984), with each pair's own variance.
    """
    leads, standard_errors = _pair_matrices(entries)
    deviations = np.array([entry.deviations.mean(axis=0) for entry in entries])
    aucs = [entry.reported.auc for entry in entries]
    standings = []
    for position, auc in enumerate(aucs):
        rival_deviations = np.delete(deviations, position, axis=0)
        critical_value = _critical_value(rival_deviations - deviations[position])
        margins = critical_value * standard_errors[position] + EQUAL_WITHIN
        shown_better = int((leads[position] < -margins).sum())
        shown_worse = int((leads[position] > margins).sum())
        rank = 1 + sum(rival_auc > auc + EQUAL_WITHIN for rival_auc in aucs)
        standings.append(Standing(rank, low=min(1 + shown_better, rank), high=max(len(entries) - shown_worse, rank)))
    return standings


def optimism_of_best(entries: Sequence[Placements]) -> float:
    """How far the highest of these AUCs is likely to lie above the truth, because it is the highest.

    It simulates the choice of the best entry many times, with normal errors that have the AUCs' covariance. The true
    AUCs of the simulation are the observed ones, shrunk toward their mean to remove the spread that errors explain.
    """
    shared_repeats = min(entry.repeats for entry in entries)
    entries = [entry.first_repeats(shared_repeats) for entry in entries]
    aucs = np.array([entry.auc for entry in entries])
    errors = np.array([entry.error_terms for entry in entries])
    centred_aucs = aucs - aucs.mean()
    centred_errors = errors - errors.mean(axis=0)
    share_from_errors = np.square(centred_errors).sum() / max(np.square(centred_aucs).sum(), NO_VARIANCE)
    true_aucs = max(0.0, 1 - share_from_errors) ** 0.5 * centred_aucs
    luck = _correlated_draws(centred_errors @ centred_errors.T)
    winners = (true_aucs[:, None] + luck).argmax(axis=0)
    luck_of_winners = luck[winners, np.arange(DRAWS)]
    return max(0.0, float(luck_of_winners.mean()))


def _pair_matrices(entries: Sequence[Placements]) -> tuple[np.ndarray, np.ndarray]:
    """Two square tables: by how much the row's entry leads the column's, and the standard error of that lead."""
    leads = np.zeros((len(entries), len(entries)))
    standard_errors = np.zeros_like(leads)
    for (first, second), difference in pair_differences(entries).items():
        leads[first, second] = difference.value
        leads[second, first] = -difference.value
        standard_errors[first, second] = standard_errors[second, first] = difference.se
    return leads, standard_errors


def _critical_value(differences: np.ndarray) -> float:
    """The z score that the largest of one entry's comparisons with its rivals exceeds by chance once in twenty times.

    `differences` has a row for each rival, with the patients' deviations in that comparison. They show how the
    comparisons are correlated.
    """
    if not len(differences):
        return 0.0
    squared_lengths = np.square(differences).sum(axis=1)
    # A row without variance becomes 0, and so counts as independent of the others.
    lengths = np.sqrt(np.where(squared_lengths < NO_VARIANCE, np.inf, squared_lengths))
    directions = differences / lengths[:, None]
    correlation = directions @ directions.T
    np.fill_diagonal(correlation, 1)
    largest_z_scores = _correlated_draws(correlation).max(axis=0)
    return float(np.quantile(largest_z_scores, 1 - ALPHA))


def _correlated_draws(covariance: np.ndarray) -> np.ndarray:
    """Normal draws with this covariance: a row for each variable, and a column for each draw."""
    # Of the matrix's square roots, the symmetric one is the same on every machine.
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    square_root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
    return square_root @ _standard_normal_draws(len(covariance))


@cache
def _standard_normal_draws(variables: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((variables, DRAWS))
