"""Ranks entries over many cohorts. Every two entries are compared on the cohorts that both have.

`aucs` has a row for each entry and a column for each cohort, with NaN where the entry has no result.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from harness.stats.ranking import ALPHA, EQUAL_WITHIN

COHORTS_FOR_AN_INTERVAL = 5
"""Fewer cohorts cannot show how much a difference varies from cohort to cohort."""
NEARLY_ALL = 0.8
"""An entry that wins this share of the cohorts is ahead of its rival, whatever their mean AUCs."""
DECIMALS = 12
"""Sums of differences are rounded to this many decimals, so that floating-point noise does not decide the order."""


class DifferenceBounds(NamedTuple):
    """The lower and upper confidence bounds of the mean difference between two entries' AUCs."""

    low: float
    high: float


@dataclass(frozen=True)
class PairedAucs:
    """One entry's AUCs against those of a rival."""

    differences: np.ndarray
    """The entry's AUC minus the rival's, on each cohort that both have."""

    @classmethod
    def on_shared_cohorts(cls, entry_aucs: np.ndarray, rival_aucs: np.ndarray) -> "PairedAucs":
        """Pairs two entries' AUCs, and leaves out the cohorts on which either is NaN."""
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
        return int((self.differences > EQUAL_WITHIN).sum())

    @property
    def losses(self) -> int:
        return int((self.differences < -EQUAL_WITHIN).sum())

    @property
    def is_behind(self) -> bool:
        """Whether the rival is ahead of the entry.

        The mean decides, unless one of the two wins nearly every cohort: a single large gap must not outweigh that.
        """
        if max(self.wins, self.losses) >= NEARLY_ALL * self.cohorts:
            return self.losses > self.wins
        return self.mean < -EQUAL_WITHIN

    @property
    def share_lost(self) -> float:
        """The share of the cohorts that the rival wins. A draw counts half, and so does having no shared cohort."""
        return 0.5 + (self.losses - self.wins) / (2 * max(self.cohorts, 1))

    @property
    def has_interval(self) -> bool:
        return self.cohorts >= COHORTS_FOR_AN_INTERVAL

    def bounds(self, alpha: float) -> DifferenceBounds:
        """The paired t bounds of the mean. Each of the two fails with the probability `alpha`."""
        standard_error = self.differences.std(ddof=1) / np.sqrt(self.cohorts)
        margin = float(stdtrit(self.cohorts - 1, 1 - alpha) * standard_error)
        return DifferenceBounds(max(self.mean - margin, -1.0), min(self.mean + margin, 1.0))


@dataclass(frozen=True)
class RankingVerdict:
    """What one-sided tests against each rival, with Bonferroni's correction, say of an entry's rank."""

    bound: float
    """The lowest upper bound of the entry's difference from a rival."""
    rival: int
    """The row of `aucs` that gives this bound."""
    rank_low: int
    rank_high: int

    @property
    def could_be_best(self) -> bool:
        return self.bound >= -EQUAL_WITHIN


@dataclass(frozen=True)
class OverallPlace:
    """Where an entry stands over all the cohorts."""

    row: int
    """The entry's row of `aucs`."""
    mean_rank: float
    wins: float
    """The number of cohorts on which the entry has the highest AUC. Equal entries share a win."""
    is_ahead_of_all: bool
    """Whether no rival is ahead of the entry, and it shares enough cohorts with every rival to be compared."""
    verdict: RankingVerdict | None
    """None where it shares too few cohorts with every rival."""


def rank_over_cohorts(aucs: np.ndarray, least_shared: int) -> list[OverallPlace]:
    """Orders the entries, best first: by how few rivals are ahead of each, and then by its lead over its rivals.

    Two entries that share fewer than `least_shared` cohorts do not decide each other's place.
    """
    rows = range(len(aucs))
    wins = _wins(aucs)
    places = []
    sort_keys = {}
    for row in rows:
        pairs_by_rival = {rival: PairedAucs.on_shared_cohorts(aucs[row], aucs[rival]) for rival in rows if rival != row}
        deciding_pairs = [pair for pair in pairs_by_rival.values() if pair.cohorts >= least_shared]
        rivals_ahead = sum(pair.is_behind for pair in deciding_pairs)
        total_lead = round(sum(pair.mean for pair in deciding_pairs), DECIMALS)
        sort_keys[row] = (rivals_ahead, -total_lead)
        place = OverallPlace(
            row=row,
            mean_rank=1 + sum(pair.share_lost for pair in pairs_by_rival.values()),
            wins=float(wins[row]),
            is_ahead_of_all=rivals_ahead == 0 and len(deciding_pairs) == len(pairs_by_rival),
            verdict=_verdict(pairs_by_rival),
        )
        places.append(place)
    return sorted(places, key=lambda place: sort_keys[place.row])


def _wins(aucs: np.ndarray) -> np.ndarray:
    """Counts the cohorts that each entry wins. Equal entries share a win. A cohort with one entry is not counted."""
    entries_by_cohort = (~np.isnan(aucs)).sum(axis=0)
    contested = aucs[:, entries_by_cohort > 1]
    is_highest = contested >= np.nanmax(contested, axis=0) - EQUAL_WITHIN
    share_of_win = is_highest / is_highest.sum(axis=0)
    return share_of_win.sum(axis=1)


def _verdict(pairs_by_rival: dict[int, PairedAucs]) -> RankingVerdict | None:
    """Tests an entry against each rival with which it shares enough cohorts. None if there is no such rival."""
    tested = {rival: pair for rival, pair in pairs_by_rival.items() if pair.has_interval}
    if not tested:
        return None
    bounds_by_rival = {rival: pair.bounds(ALPHA / len(tested)) for rival, pair in tested.items()}
    strongest_rival = min(bounds_by_rival, key=lambda rival: bounds_by_rival[rival].high)
    shown_better = sum(bounds.high < -EQUAL_WITHIN for bounds in bounds_by_rival.values())
    shown_worse = sum(bounds.low > EQUAL_WITHIN for bounds in bounds_by_rival.values())
    return RankingVerdict(
        bound=bounds_by_rival[strongest_rival].high,
        rival=strongest_rival,
        rank_low=1 + shown_better,
        rank_high=1 + len(pairs_by_rival) - shown_worse,
    )
