"""Columns that predict the label too well to have been known before surgery, and sites that predict it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from harness.cohort.checks.copies import log_choices
from harness.cohort.columns.roles import remedies_to_drop
from harness.cohort.model import Cohort, Lesion, is_empty
from harness.cohort.splits import development_patients, external_patients
from harness.doubts import Doubt, DoubtKind
from harness.problems import Action, Remedy
from harness.stats.concordance import auc_of_counts, auc_of_scores

LABEL_LEAK = DoubtKind("label leak", "a column alone all but gives the label away", stops=True, about_timing=True)
STRONG_COLUMN = DoubtKind("strong column", "a column alone predicts the label very well", about_timing=True)
PREDICTIVE_SITE = DoubtKind("site", "the site alone predicts the label")

LEAK_AUC = 0.95
"""A column that alone reaches this AUC stops a command, unless chance explains it."""
LEAK_CHANCE = 0.001
"""At most this share of cohorts without any signal is stopped, however many columns they have."""
STRONG_AUC = 0.85
"""A column that alone reaches this AUC gets a note, unless chance explains it."""
SITE_AUC = 0.6
"""The site gets a note if it alone reaches this AUC, unless chance explains it."""
NOTE_CHANCE = 0.05
"""A strong column or a site is noted only if chance explains it less often than this."""
MAX_CODES = 6
"""A column of at most this many different numbers may be codes, whose order means nothing."""
_ROUNDING_ERROR = 1e-9


class ClassCounts(NamedTuple):
    """How many negative and positive patients share a value."""

    negatives: int
    positives: int


class _Cut(NamedTuple):
    """The patients above a cut through a column's ranked values. Cuts are compared by Youden's index first."""

    youden_index: float
    patients: int
    positives: int


@dataclass(frozen=True)
class Association:
    """How well one column alone predicts the label."""

    auc: float
    """The AUC of the values in the order that predicts best. It is optimistic, since the labels chose that order."""
    ranked: Sequence[ClassCounts]
    """The patients of each value, in that order."""
    possible_cuts: int
    """How many ways to cut the patients in two the column offers."""

    def chance(self) -> float:
        """An upper bound on how often shuffled labels give a cut that separates the classes this well.

        It is Fisher's exact test of the best cut, times the number of possible cuts.
        """
        negatives = sum(counts.negatives for counts in self.ranked)
        positives = sum(counts.positives for counts in self.ranked)
        best_cut = max(self._cuts(negatives, positives))
        as_many_or_more = np.arange(best_cut.positives, min(best_cut.patients, positives) + 1)
        log_ways = log_choices(positives, as_many_or_more) + log_choices(negatives, best_cut.patients - as_many_or_more)
        log_all_ways = log_choices(negatives + positives, best_cut.patients)
        p_value = float(np.exp(log_ways - log_all_ways).sum())
        return min(p_value * self.possible_cuts, 1.0)

    def _cuts(self, negatives: int, positives: int) -> Iterator[_Cut]:
        """The cut below each value, given the size of each class."""
        negatives_above = positives_above = 0
        for counts in reversed(self.ranked):
            negatives_above += counts.negatives
            positives_above += counts.positives
            youden_index = positives_above / positives - negatives_above / negatives
            yield _Cut(youden_index, negatives_above + positives_above, positives_above)


def associate(values: Sequence[float | str | None], labels: Sequence[int]) -> Association:
    """Measures how well the values predict the labels, once they are put in the order that predicts best.

    Being empty is a value too: a count of invaded vessels is often filled in for positive patients only.
    """
    values = [None if is_empty(value) else value for value in values]
    tally = Counter(zip(values, labels, strict=True))
    counts_by_value = {value: ClassCounts(tally[value, 0], tally[value, 1]) for value, _ in tally}
    has_no_order = len(counts_by_value) <= MAX_CODES or any(isinstance(value, str) for value in counts_by_value)
    if has_no_order:
        ranked = sorted(counts_by_value.values(), key=lambda counts: counts.positives / sum(counts))
        proper_subsets = 2 ** len(ranked) - 2
        return Association(auc_of_counts(ranked), ranked, possible_cuts=max(proper_subsets, 1))

    rising = [counts_by_value[value] for value in sorted(value for value in counts_by_value if value is not None)]
    if None in counts_by_value:
        empty = counts_by_value[None]
        orders = [[*rising, empty], [empty, *reversed(rising)], [empty, *rising], [*reversed(rising), empty]]
    else:
        orders = [rising, rising[::-1]]
    ranked = max(orders, key=auc_of_counts)
    return Association(auc_of_counts(ranked), ranked, possible_cuts=len(orders) * len(ranked))


def label_doubts(cohort: Cohort) -> Iterator[Doubt]:
    """Gives doubts for columns and sites that predict the label: in the development patients, then external ones."""
    for patients in (development_patients(cohort), external_patients(cohort)):
        lesions = []
        labels = []
        for patient in patients:
            # A patient's lesions are not independent, so only one is used: a positive one, if there is any.
            lesion = max(cohort.patients[patient], key=lambda lesion: lesion.label or 0)
            if lesion.label is not None:
                lesions.append(lesion)
                labels.append(lesion.label)
        if set(labels) == {0, 1}:
            yield from _column_doubts(cohort, lesions, labels)
            yield from _site_doubts(cohort, lesions, labels)


def _column_doubts(cohort: Cohort, lesions: Sequence[Lesion], labels: Sequence[int]) -> Iterator[Doubt]:
    """Doubts each column that alone has a high AUC, unless chance explains that, given the number of columns."""
    clinical_names = list(lesions[0].clinical)
    feature_names = list(lesions[0].features)
    column_count = len(clinical_names) + len(feature_names)
    is_positive = np.array(labels) == 1
    feature_columns = np.array([lesion.features.array for lesion in lesions]).T
    suspect_features = [
        name for name, values in zip(feature_names, feature_columns, strict=True) if _may_be_strong(values, is_positive)
    ]
    for name in (*clinical_names, *suspect_features):
        association = associate([lesion.value(name) for lesion in lesions], labels)
        if association.auc < STRONG_AUC:
            continue
        chance_in_any_column = association.chance() * column_count
        if association.auc >= LEAK_AUC and chance_in_any_column < LEAK_CHANCE:
            kind = LABEL_LEAK
            finding = f"all but gives the label away (AUC {association.auc:.2f}); leave it out"
        elif chance_in_any_column < NOTE_CHANCE:
            kind = STRONG_COLUMN
            finding = f"predicts the label (AUC {association.auc:.2f}); make sure it is known before surgery"
        else:
            continue
        message = f"{cohort.table}: the column {name!r} alone {finding}"
        yield Doubt(kind, message, column=name, remedies=remedies_to_drop(cohort.benchmark, name))


def _may_be_strong(values: np.ndarray, is_positive: np.ndarray) -> bool:
    """Whether a feature could reach `STRONG_AUC`. This quick test rules out most columns of a wide table."""
    if len(np.unique(values)) <= MAX_CODES:
        return True
    is_nan = np.isnan(values)
    versions = [values]
    if is_nan.any():  # Empty cells count once as the lowest values, and once as the highest.
        versions = [np.where(is_nan, end, values) for end in (-np.inf, np.inf)]
    for scores in versions:
        auc = auc_of_scores(scores[is_positive], scores[~is_positive])
        if max(auc, 1 - auc) >= STRONG_AUC - _ROUNDING_ERROR:
            return True
    return False


def _site_doubts(cohort: Cohort, lesions: Sequence[Lesion], labels: Sequence[int]) -> Iterator[Doubt]:
    """Doubts a cohort whose sites differ in their share of positive patients, by more than chance explains."""
    association = associate([lesion.site for lesion in lesions], labels)
    if association.auc < SITE_AUC or association.chance() >= NOTE_CHANCE:
        return
    sites = [cohort.usual_spelling(cohort.benchmark.site, lesion.site) for lesion in lesions]
    patients_at = Counter(sites)
    positives_at = Counter(site for site, label in zip(sites, labels, strict=True) if label)
    shares = [f"{site or 'no site'}: {positives_at[site]} of {patients_at[site]}" for site in sorted(patients_at)]
    auc = f"AUC {association.auc:.2f}"
    summary = f"{PREDICTIVE_SITE.summary} ({auc}), so a method can score by recognising the scanner"
    message = (
        f"Site alone predicts the label ({auc}; positive patients at {', '.join(shares)}). "
        "A method can score by recognising the scanner; consider `external_sites`"
    )
    # It names no column, since `accept` and the stored counts know it as a doubt about the whole cohort.
    yield Doubt(
        replace(PREDICTIVE_SITE, summary=summary), message, remedies=(Remedy(Action.SET_KEY, "external_sites"),)
    )
