"""Which entries could be the best, and which ranks each could hold, from paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from harness.stats.auc import NO_VARIANCE, Estimate, paired_difference
from harness.stats.delong import Placements

ALPHA = 0.05
DRAWS = 20_000
"""For Hsu's critical value, which is then good to about 0.01."""
EQUAL = 1e-12

Pairs = Mapping[tuple[int, int], Estimate]
"""The first minus the second, for each two positions in rising order."""


@dataclass(frozen=True)
class Standing:
    rank: int
    low: int
    """One more than the entries that are shown to be better."""
    high: int

    @property
    def could_be_best(self) -> bool:
        return self.low == 1


def pair_differences(placed: Sequence[Placements]) -> Pairs:
    return {(i, j): paired_difference(placed[i], placed[j]) for i, j in combinations(range(len(placed)), 2)}


def standings_in_cohort(placed: Sequence[Placements]) -> list[Standing]:
    """By Hsu's multiple comparisons with the best (Annals of Statistics 1984), with each pair's own variance."""
    deviations = np.array([own.deviations.mean(axis=0) for own in placed])
    critical = [_largest_of(np.delete(deviations, i, axis=0) - own) for i, own in enumerate(deviations)]
    return _standings([entry.reported.auc for entry in placed], pair_differences(placed), critical)


def optimism_of_best(placed: Sequence[Placements]) -> float:
    """How far the highest of these AUCs is likely to lie above the truth, because it is the highest.

    The choice is repeated with normal errors of the AUCs' own covariance. The true AUCs are first drawn toward their
    mean, until they spread only as much as those errors leave unexplained.
    """
    placed = [own.first(min(each.repeats for each in placed)) for own in placed]
    aucs, errors = np.array([own.auc for own in placed]), np.array([own.errors for own in placed])
    aucs, errors = aucs - aucs.mean(), errors - errors.mean(axis=0)
    real_share = max(0.0, 1 - np.square(errors).sum() / max(np.square(aucs).sum(), NO_VARIANCE))
    luck = _root(errors @ errors.T) @ _normal_draws(len(placed))
    winners = (real_share**0.5 * aucs[:, None] + luck).argmax(axis=0)
    return max(0.0, float(luck[winners, np.arange(DRAWS)].mean()))


def _standings(aucs: Sequence[float], pairs: Pairs, critical: Sequence[float]) -> list[Standing]:
    number = len(aucs)
    ahead, errors = np.zeros((2, number, number))
    for (i, j), own in pairs.items():
        ahead[i, j], ahead[j, i], errors[i, j], errors[j, i] = own.value, -own.value, own.se, own.se
    margins = np.array(critical)[:, None] * errors + EQUAL
    ranks = [1 + sum(other > auc + EQUAL for other in aucs) for auc in aucs]
    lows, highs = (1 + (ahead < -margins).sum(axis=1)).tolist(), (number - (ahead > margins).sum(axis=1)).tolist()
    return [Standing(rank, min(low, rank), max(high, rank)) for rank, low, high in zip(ranks, lows, highs, strict=True)]


def _largest_of(differences: np.ndarray) -> float:
    """The z that chance exceeds, in any of these differences, once in twenty. Each row has its patients' deviations."""
    if not len(differences):
        return 0.0
    lengths = np.square(differences).sum(axis=1)
    directions = differences / np.sqrt(np.where(lengths < NO_VARIANCE, np.inf, lengths))[:, None]
    correlation = directions @ directions.T
    np.fill_diagonal(correlation, 1)
    return float(np.quantile((_root(correlation) @ _normal_draws(len(correlation))).max(axis=0), 1 - ALPHA))


def _root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric one, which is the same on every machine."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


@cache
def _normal_draws(rows: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, DRAWS))
