"""Columns that were hardly known before surgery: their titles say so, or they predict the label too well."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.cohort.checks.copies import log_choices
from harness.cohort.columns import titles
from harness.cohort.columns.column import Column
from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import development_patients, external_patients
from harness.doubts import Doubt, DoubtKind

GIVEAWAY_AUC = 0.95
GIVEAWAY_CHANCE = 0.001
"""At most this share of cohorts without any signal is stopped, however many columns they have."""
STRONG_AUC, SITE_AUC, NOTE_CHANCE = 0.85, 0.6, 0.05
MAX_CODES = 6
"""A column of so few different numbers may be codes, whose order means nothing."""

POSTOPERATIVE = DoubtKind(
    "postoperative", "a column's title says that it is known only after surgery", stops=True, about_timing=True
)
MAYBE_POSTOPERATIVE = DoubtKind(
    "maybe postoperative", "a column's title suggests that it may be known only after surgery", about_timing=True
)
GIVEAWAY = DoubtKind("label leak", "a column alone all but gives the label away", stops=True, about_timing=True)
STRONG_COLUMN = DoubtKind("strong column", "a column alone predicts the label very well", about_timing=True)
TELLING_SITE = DoubtKind("site", "the site alone predicts the label")

GroupValue = float | str | None
ClassCounts = tuple[int, int]
"""The negative and positive patients that share a value."""


@dataclass(frozen=True)
class Association:
    auc: float
    """Of the values in their most telling order, on the same patients: an optimistic figure."""
    ranked: Sequence[ClassCounts]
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
        as_clean = np.arange(hits, min(above, positives) + 1)
        ways = log_choices(positives, as_clean) + log_choices(negatives, above - as_clean)
        return min(float(np.exp(ways - log_choices(negatives + positives, above)).sum()) * self.rules, 1.0)


def associate(values: Sequence[GroupValue], labels: Sequence[int]) -> Association:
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


def _auc(ranked: Sequence[ClassCounts]) -> float:
    below, wins = 0, 0.0
    for negative, positive in ranked:
        wins += positive * (below + negative / 2)
        below += negative
    return wins / (below * sum(positive for _, positive in ranked))


def timing_doubts(columns: Iterable[Column]) -> Iterator[Doubt]:
    for column in columns:
        # The table's own spelling tells `pT` from `PT`.
        title, group = column.table.header[column.index], column.table.groups[column.index]
        if found := titles.postoperative(title, group):
            under = f" under {group!r}" if group else ""
            what = f"{column.table.path}: the column {column.name!r}{under} looks postoperative ({found.why})"
            why = ", and would give the label away;" if found.certain else "; if it is not known before surgery,"
            message = f"{what}{why} take it out of the benchmark file"
            yield Doubt(POSTOPERATIVE if found.certain else MAYBE_POSTOPERATIVE, message, column=column.name)


def label_doubts(cohort: Cohort) -> Iterator[Doubt]:
    """Among the patients that models learn from, and again among the external ones."""
    for patients in (development_patients(cohort), external_patients(cohort)):
        # A patient's lesions are no independent evidence, so one stands for all.
        lesions = [max(cohort.patients[patient], key=lambda lesion: lesion.label or 0) for patient in patients]
        labels = {lesion: lesion.label for lesion in lesions if lesion.label is not None}
        if len(set(labels.values())) == 2:
            yield from _telling_columns(cohort, list(labels), list(labels.values()))
            yield from _telling_site(cohort, list(labels), list(labels.values()))


def _telling_columns(cohort: Cohort, lesions: Sequence[Lesion], labels: Sequence[int]) -> Iterator[Doubt]:
    columns, is_positive = len(lesions[0].clinical) + len(lesions[0].features), np.array(labels) == 1
    features = np.array([lesion.features.array for lesion in lesions]).T
    suspects = [name for name, own in zip(lesions[0].features, features, strict=True) if _may_tell(own, is_positive)]
    for name in (*lesions[0].clinical, *suspects):
        found = associate([lesion.value(name) for lesion in lesions], labels)
        if found.auc < STRONG_AUC:
            continue
        chance, column = found.chance() * columns, f"{cohort.table}: the column {name!r}"
        if found.auc >= GIVEAWAY_AUC and chance < GIVEAWAY_CHANCE:
            message = f"{column} alone all but gives the label away (AUC {found.auc:.2f}); leave it out"
            yield Doubt(GIVEAWAY, message, column=name)
        elif chance < NOTE_CHANCE:
            message = f"{column} alone predicts the label (AUC {found.auc:.2f}); make sure it is known before surgery"
            yield Doubt(STRONG_COLUMN, message, column=name)


def _may_tell(values: np.ndarray, positive: np.ndarray) -> bool:
    """A quick look, which clears most of a wide table. Empty cells count as the lowest values, and as the highest."""
    known = ~np.isnan(values)
    if len(np.unique(values)) <= MAX_CODES:
        return True
    for filled in (values,) if known.all() else (np.where(known, values, end) for end in (-np.inf, np.inf)):
        others, own = np.sort(filled[~positive]), np.sort(filled[positive])
        auc = (others.searchsorted(own, "left") + others.searchsorted(own, "right")).mean() / (2 * len(others))
        if max(auc, 1 - auc) >= STRONG_AUC - 1e-9:
            return True
    return False


def _telling_site(cohort: Cohort, lesions: Sequence[Lesion], labels: Sequence[int]) -> Iterator[Doubt]:
    found = associate([lesion.site for lesion in lesions], labels)
    if found.auc >= SITE_AUC and found.chance() < NOTE_CHANCE:
        named = [(cohort.spelled(cohort.benchmark.site, lesion.site), lesion.label) for lesion in lesions]
        sites, positive = Counter(site for site, _ in named), Counter(site for site, label in named if label)
        shares = ", ".join(f"{site or 'no site'}: {positive[site]} of {n}" for site, n in sorted(sites.items()))
        summary = f"{TELLING_SITE.summary} (AUC {found.auc:.2f}), so a method can score by recognising the scanner"
        yield Doubt(
            replace(TELLING_SITE, summary=summary),
            f"Site alone predicts the label (AUC {found.auc:.2f}; positive patients at {shares}). A method can "
            "score by recognising the scanner; consider `external_sites`",
        )
