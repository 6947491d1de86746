"""Ranks entries over many cohorts. Each two entries are compared on the cohorts that both have.

`aucs` has a row for each entry and a column for each cohort, with NaN where the entry has no result.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05
EQUAL = 1e-12
COHORTS_FOR_AN_INTERVAL = 5
"""Fewer cannot show how much a difference varies from cohort to cohort."""
NEARLY_ALL = 0.8


@dataclass(frozen=True)
class PairedAucs:
    """One entry against a rival."""

    differences: np.ndarray
    """The entry's AUC minus the rival's, on each cohort that both have."""

    @classmethod
    def of(cls, entry_aucs: np.ndarray, rival_aucs: np.ndarray) -> "PairedAucs":
        differences = entry_aucs - rival_aucs
        return cls(differences[~np.isnan(differences)])

    @property
    def cohorts(self) -> int:
        return self.differences.size

    @property
    def mean(self) -> float:
        return float(self.differences.mean())

    @property
    def wins(self) -> int:
        return int((self.differences > EQUAL).sum())

    @property
    def losses(self) -> int:
        return int((self.differences < -EQUAL).sum())

    @property
    def is_behind(self) -> bool:
        """By the mean, unless one of the two wins nearly every cohort: a single large gap must not outweigh that."""
        if max(self.wins, self.losses) >= NEARLY_ALL * self.cohorts:
            return self.losses > self.wins
        return self.mean < -EQUAL

    @property
    def share_lost(self) -> float:
        """Equal AUCs count half, and so does a pair without a shared cohort."""
        return 0.5 + (self.losses - self.wins) / (2 * max(self.cohorts, 1))

    @property
    def has_interval(self) -> bool:
        return self.cohorts >= COHORTS_FOR_AN_INTERVAL

    def bounds(self, alpha: float) -> tuple[float, float]:
        """The paired t bounds of the mean. Each of the two fails with the probability `alpha`."""
        standard_error = self.differences.std(ddof=1) / np.sqrt(self.cohorts)
        margin = float(stdtrit(self.cohorts - 1, 1 - alpha) * standard_error)
        return max(self.mean - margin, -1.0), min(self.mean + margin, 1.0)


@dataclass(frozen=True)
class RankingVerdict:
    """From one-sided tests against each rival, with Bonferroni's correction."""

    bound: float
    """The lowest upper bound of the entry's difference from a rival."""
    rival: int
    """The row that gives this bound."""
    rank_low: int
    rank_high: int

    @property
    def could_be_best(self) -> bool:
        return self.bound >= -EQUAL


@dataclass(frozen=True)
class Place:
    row: int
    mean_rank: float
    wins: float
    is_ahead_of_all: bool
    """No rival is ahead of it, and it shares enough cohorts with each to tell."""
    verdict: RankingVerdict | None
    """None where it shares too few cohorts with every rival."""


def places(aucs: np.ndarray, least_shared: int) -> list[Place]:
    """Best first. Two entries that share fewer than `least_shared` cohorts do not decide each other's place."""
    rows = range(len(aucs))
    pairs: list[dict[int, PairedAucs]] = [{} for _ in rows]
    for row, rival in permutations(rows, 2):
        pairs[row][rival] = PairedAucs.of(aucs[row], aucs[rival])
    telling = [[pair for pair in pairs[row].values() if pair.cohorts >= least_shared] for row in rows]
    defeats = [sum(pair.is_behind for pair in telling[row]) for row in rows]
    leads = [round(sum(pair.mean for pair in telling[row]), 12) for row in rows]
    order = sorted(rows, key=lambda row: (defeats[row], -leads[row]))
    wins = _wins(aucs)
    return [
        Place(
            row=row,
            mean_rank=1 + sum(pair.share_lost for pair in pairs[row].values()),
            wins=float(wins[row]),
            is_ahead_of_all=defeats[row] == 0 and len(telling[row]) == len(pairs[row]),
            verdict=_verdict(pairs[row]),
        )
        for row in order
    ]


def _wins(aucs: np.ndarray) -> np.ndarray:
    """Equal entries share a win, and a cohort without a rival gives none."""
    contested = aucs[:, (~np.isnan(aucs)).sum(axis=0) > 1]
    is_highest = contested >= np.nanmax(contested, axis=0) - EQUAL
    return (is_highest / is_highest.sum(axis=0)).sum(axis=1)


def _verdict(pairs: dict[int, PairedAucs]) -> RankingVerdict | None:
    tested = {rival: pair for rival, pair in pairs.items() if pair.has_interval}
    if not tested:
        return None
    bounds = {rival: pair.bounds(ALPHA / len(tested)) for rival, pair in tested.items()}
    strongest = min(bounds, key=lambda rival: bounds[rival][1])
    shown_better = sum(high < -EQUAL for _, high in bounds.values())
    shown_worse = sum(low > EQUAL for low, _ in bounds.values())
    return RankingVerdict(
        bounds[strongest][1], strongest, rank_low=1 + shown_better, rank_high=1 + len(pairs) - shown_worse
    )
