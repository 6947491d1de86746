"""Columns that predict the label too well to have been known before surgery."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.cohort.folds import development_patients
from harness.cohort.model import Cohort, Lesion
from harness.cohort.table import plain

GIVEAWAY_AUC = 0.95
GIVEAWAY_CHANCE = 0.001
"""At most this share of cohorts without any signal is stopped, however many columns they have."""
STRONG_AUC, SITE_AUC, NOTE_CHANCE = 0.85, 0.6, 0.05
MAX_CODES = 6
"""A column of so few different numbers may be codes, whose order means nothing."""

Value = float | str | None
Counts = tuple[int, int]
"""The negative and positive patients that share a value."""


@dataclass(frozen=True)
class Association:
    auc: float
    """Of the values in their most telling order, on the same patients: an optimistic figure."""
    ranked: Sequence[Counts]
    rules: int
    """How many ways to cut the patients in two the column offers."""

    def chance(self) -> float:
        """An upper bound on how often shuffled labels give so clean a cut: Fisher's exact test times the rules."""
        negatives, positives = map(sum, zip(*self.ranked, strict=True))
        cuts, above, hits = [], 0, 0
        for negative, positive in reversed(self.ranked):
            above, hits = above + negative + positive, hits + positive
            cuts.append((hits / positives - (above - hits) / negatives, above, hits))
        _, above, hits = max(cuts)
        ways = sum(math.comb(positives, k) * math.comb(negatives, above - k) for k in range(hits, above + 1))
        return min(ways * self.rules, everyone := math.comb(negatives + positives, above)) / everyone


def associate(values: Sequence[Value], labels: Sequence[int]) -> Association:
    """Being empty is a value too: a count of invaded vessels is often filled in for positive patients only."""
    tally = Counter(zip((None if value != value else value for value in values), labels, strict=True))
    counts = {value: (tally[value, 0], tally[value, 1]) for value, _ in tally}
    if len(counts) <= MAX_CODES or any(isinstance(value, str) for value in counts):
        ranked = sorted(counts.values(), key=lambda own: own[1] / sum(own))
        return Association(_auc(ranked), ranked, 2 ** len(counts) - 2 or 1)
    rising = [counts[value] for value in sorted(value for value in counts if value is not None)]
    empty = [counts[None]] if None in counts else []
    orders = [order for run in (rising + empty, empty + rising) for order in (run, run[::-1])]
    ranked = max(orders, key=_auc)
    return Association(_auc(ranked), ranked, (4 if empty else 2) * len(counts))


def _auc(ranked: Sequence[Counts]) -> float:
    below, wins = 0, 0.0
    for negative, positive in ranked:
        wins += positive * (below + negative / 2)
        below += negative
    return wins / (below * sum(positive for _, positive in ranked))


def giveaway_problems(cohort: Cohort) -> Iterator[str]:
    accepted = set(map(plain, cohort.benchmark.accept))
    for name, auc, chance in _telling_columns(cohort, GIVEAWAY_AUC):
        if chance < GIVEAWAY_CHANCE and plain(name) not in accepted:
            yield (
                f"{cohort.table}: the column {name!r} alone all but gives the label away (AUC {auc:.2f}); leave it "
                "out or, if it is truly known before surgery, list it under `accept` in the benchmark file"
            )


def association_notes(cohort: Cohort) -> Iterator[str]:
    """What a reader of the results should know, but that stops nothing."""
    for name, auc, chance in _telling_columns(cohort, STRONG_AUC):
        if chance < NOTE_CHANCE:
            yield f"The column {name!r} alone predicts the label with AUC {auc:.2f}. Is it known before surgery?"
    if lesions := _one_lesion_a_patient(cohort):
        found = associate([lesion.site for lesion in lesions], [lesion.label or 0 for lesion in lesions])
        if found.auc >= SITE_AUC and found.chance() < NOTE_CHANCE:
            named = [(cohort.spelled(cohort.benchmark.site, lesion.site), lesion.label) for lesion in lesions]
            sites, positive = Counter(site for site, _ in named), Counter(site for site, label in named if label)
            shares = ", ".join(f"{site or 'no site'}: {positive[site]} of {n}" for site, n in sorted(sites.items()))
            yield (
                f"Site alone predicts the label (AUC {found.auc:.2f}; positive patients at {shares}). A method can "
                "score by recognising the scanner; consider `external_sites`."
            )


def _telling_columns(cohort: Cohort, least_auc: float) -> Iterator[tuple[str, float, float]]:
    """Each with its AUC, and the chance that some column would do as well by luck."""
    lesions = _one_lesion_a_patient(cohort)
    rows = [{**lesion.clinical, **lesion.features} for lesion in lesions]
    labels = [lesion.label or 0 for lesion in lesions]
    for name in rows[0] if rows else ():
        found = associate([row[name] for row in rows], labels)
        if found.auc >= least_auc:
            yield name, found.auc, found.chance() * len(rows[0])


def _one_lesion_a_patient(cohort: Cohort) -> list[Lesion]:
    """A patient's lesions are no independent evidence. Empty unless both classes are there."""
    lesions = [max(cohort.patients[p], key=lambda lesion: lesion.label or 0) for p in development_patients(cohort)]
    lesions = [lesion for lesion in lesions if lesion.label is not None]
    return lesions if len({lesion.label for lesion in lesions}) == 2 else []
