"""What interval_coverage.py measures in one simulated cohort: mostly, whether an interval holds the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from simulation import (
    LINEAR_LEARNERS,
    ON_ALL_FEATURES,
    REPEATS,
    LogisticModels,
    SimulatedCohort,
    SimulatedEntry,
    TrueRates,
    cross_validate,
    fit_forest,
    fit_tiny_cnn,
)

from harness.results.metrics import compute_rates
from harness.stats import auc, ranking
from harness.stats.delong import Z95, Placements, placements
from harness.stats.thresholds import ROUNDING, ConfusionCounts, Rate, choose_threshold, design_effect, held_out_calls

SUBGROUP_SHARE = 0.4
RATE_COLUMNS = ("accuracy", "sensitivity", "specificity", "ppv", "npv", "f1", "balanced_accuracy")

# Nadeau and Bengio's two methods use random splits in place of folds.
TEST_SHARE = 0.1
RANDOM_SPLITS = 25
HALVINGS = 10
RANDOM_SPLITS_OF_A_HALF = 5


class CoverageTable(StrEnum):
    """The tables' titles, in the order in which they are printed."""

    LINEAR = "Coverage (%)"
    FOREST_AND_CNN = "Coverage with a forest and a CNN (%)"
    TIES = "Entries tied with the best"
    OTHER_INTERVALS = "Other intervals"
    THRESHOLD_BIAS = "Bias of sensitivity + specificity"
    RATES = "Coverage at the threshold (%)"


ValuesByColumn = dict[str, float | list[float]]
"""A cohort's part in one table. A list has a value for each learner, pair or rate. NaN stands for no value."""
ValuesByTable = dict[CoverageTable, ValuesByColumn]


def coverage(interval: auc.Estimate | ranking.Standing | Rate | None, truth: float) -> float:
    """100 if the interval holds the truth, and 0 if not, so that a mean is a percentage. NaN without an interval."""
    if interval is None:
        return np.nan
    holds_truth = interval.low - ROUNDING <= truth <= interval.high + ROUNDING
    return 100.0 if holds_truth else 0.0


def measure_linear_learners(cohort: SimulatedCohort) -> ValuesByTable:
    """Cross-validates the logistic regressions. A measure of a single model uses the one on all the features."""
    models = [LogisticModels.fit(cohort, cohort.is_training, learner) for learner in LINEAR_LEARNERS]
    entries = [learner_models.as_entry() for learner_models in models]
    five_repeats = SimulatedLeaderboard(cohort, entries)
    one_repeat = SimulatedLeaderboard(cohort, [entry.first_repeats(1) for entry in entries])
    return {
        CoverageTable.LINEAR: {
            "AUC": five_repeats.auc_coverage(),
            "Difference": five_repeats.difference_coverage(),
            "Best kept": five_repeats.best_kept(),
            "Rank": five_repeats.rank_coverage(),
            "Subgroup": _subgroup_coverage(cohort, entries[0]),
            "Fixed score": _fixed_score_coverage(cohort),
            "AUC, one repeat": one_repeat.auc_coverage(),
            "Difference, one repeat": one_repeat.difference_coverage(),
        },
        CoverageTable.TIES: {
            "Holm, one repeat": one_repeat.tied_by_holm(),
            "Hsu, one repeat": one_repeat.tied_by_hsu(),
            "Hsu, five repeats": five_repeats.tied_by_hsu(),
            "Winner's shortfall, one repeat": five_repeats.true_shortfall(one_repeat.winner),
            "Winner's shortfall, five repeats": five_repeats.true_shortfall(five_repeats.winner),
        },
        CoverageTable.OTHER_INTERVALS: _compare_intervals(cohort, entries[0]),
        **_measure_thresholds(cohort, models[0]),
    }


def measure_forest_and_cnn(cohort: SimulatedCohort) -> ValuesByTable:
    """Ranks a forest and a network beside a logistic regression. As on a leaderboard, the network has one repeat."""
    linear = LogisticModels.fit(cohort, cohort.is_training, ON_ALL_FEATURES).as_entry()
    forest = cross_validate(cohort, fit_forest, REPEATS)
    cnn = cross_validate(cohort, fit_tiny_cnn, repeats=1)
    leaderboard = SimulatedLeaderboard(cohort, [linear, forest, cnn])
    _, forest_coverage, cnn_coverage = leaderboard.auc_coverage()
    return {
        CoverageTable.FOREST_AND_CNN: {
            "AUC, forest": forest_coverage,
            "AUC, CNN": cnn_coverage,
            "Difference": leaderboard.difference_coverage(),
            "Best kept": leaderboard.best_kept(),
            "Rank": leaderboard.rank_coverage(),
            "Subgroup": [_subgroup_coverage(cohort, forest), _subgroup_coverage(cohort, cnn)],
        }
    }


@dataclass(frozen=True)
class SimulatedLeaderboard:
    """What a leaderboard says about several entries, compared with the truth. An entry is known by its position."""

    cohort: SimulatedCohort
    entries: Sequence[SimulatedEntry]

    @cached_property
    def entry_placements(self) -> list[Placements]:
        cohort = self.cohort
        return [placements(cohort.labels, entry.scores, cohort.folds[: entry.repeats]) for entry in self.entries]

    @cached_property
    def differences(self) -> dict[tuple[int, int], auc.Estimate]:
        return dict(ranking.pair_differences(self.entry_placements))

    @cached_property
    def standings(self) -> list[ranking.Standing]:
        return ranking.standings_in_cohort(self.entry_placements)

    @cached_property
    def true_aucs(self) -> np.ndarray:
        return np.array([entry.true_auc for entry in self.entries])

    @cached_property
    def true_ranks(self) -> np.ndarray:
        better_entries = (self.true_aucs > self.true_aucs[:, None]).sum(axis=1)
        return 1 + better_entries

    @property
    def winner(self) -> int:
        return int(np.argmin([standing.rank for standing in self.standings]))

    def auc_coverage(self) -> list[float]:
        intervals = [auc.cross_validated_auc(of_entry) for of_entry in self.entry_placements]
        return [coverage(interval, truth) for interval, truth in zip(intervals, self.true_aucs, strict=True)]

    def difference_coverage(self) -> list[float]:
        return [
            coverage(interval, _true_difference(self.entries[first], self.entries[second]))
            for (first, second), interval in self.differences.items()
        ]

    def rank_coverage(self) -> list[float]:
        return [coverage(standing, rank) for standing, rank in zip(self.standings, self.true_ranks, strict=True)]

    def best_kept(self) -> float:
        """The percentage of the truly best entries that are shown as tied with the best."""
        truly_best = np.flatnonzero(self.true_ranks == 1)
        return 100 * float(np.mean([self.standings[entry].could_be_best for entry in truly_best]))

    def tied_by_hsu(self) -> int:
        """The number of entries that could be the best, by the leaderboard's own test."""
        return sum(standing.could_be_best for standing in self.standings)

    def tied_by_holm(self) -> int:
        """The number of entries that do not differ from the winner after Holm's correction, with the winner."""
        p_values = auc.holm([difference.p_against(0) for difference in self.differences.values()])
        winner = self.winner
        against_winner = [p_value for pair, p_value in zip(self.differences, p_values, strict=True) if winner in pair]
        return 1 + sum(p_value >= ranking.ALPHA for p_value in against_winner)

    def true_shortfall(self, entry: int) -> float:
        """How far this entry's true AUC lies below the best true AUC."""
        return self.true_aucs.max() - self.true_aucs[entry]


def _true_difference(first: SimulatedEntry, second: SimulatedEntry) -> float:
    shared_repeats = min(first.repeats, second.repeats)
    return first.first_repeats(shared_repeats).true_auc - second.first_repeats(shared_repeats).true_auc


def _subgroup_coverage(cohort: SimulatedCohort, entry: SimulatedEntry) -> float:
    """Checks the interval of the AUC in a random subgroup, whose true AUC is that of all patients."""
    in_subgroup = cohort.rng.random(cohort.patients) < SUBGROUP_SHARE
    folds = cohort.folds[: entry.repeats, in_subgroup]
    subgroup = auc.subgroup_auc(cohort.labels[in_subgroup], entry.scores[:, in_subgroup], folds)
    return coverage(subgroup.estimate, entry.true_auc)


def _fixed_score_coverage(cohort: SimulatedCohort) -> float:
    """Checks the interval of a score that is not fitted, as a reader's rating is. The score is the first feature."""
    scores = np.tile(cohort.features[:, 0], (REPEATS, 1))
    interval = auc.cross_validated_auc(placements(cohort.labels, scores, cohort.folds, fitted=False))
    true_auc = ndtr(cohort.shift[0] / np.sqrt(2))
    return coverage(interval, true_auc)


def _compare_intervals(cohort: SimulatedCohort, entry: SimulatedEntry) -> ValuesByColumn:
    """The coverage and width of our interval, beside DeLong's and those of Nadeau and Bengio's two methods."""
    everyone = np.ones(cohort.patients, bool)
    splits = _fit_random_splits(cohort, everyone, RANDOM_SPLITS)
    ours = auc.cross_validated_auc(placements(cohort.labels, entry.scores, cohort.folds))
    pooled_delong = auc.mean_estimate([auc.delong_auc(cohort.labels, repeat_scores) for repeat_scores in entry.scores])
    corrected_t = auc.corrected_t_auc(splits.aucs, TEST_SHARE / (1 - TEST_SHARE))
    conservative_z = _conservative_z_interval(cohort, splits.aucs.mean())
    intervals_and_truths = {
        "Ours": (ours, entry.true_auc),
        "Pooled DeLong": (pooled_delong, entry.true_auc),
        "Corrected t": (corrected_t, splits.true_auc),
        "Conservative Z": (conservative_z, splits.true_auc),
    }
    coverages: ValuesByColumn = {}
    widths: ValuesByColumn = {}
    for name, (interval, truth) in intervals_and_truths.items():
        coverages[f"{name} (%)"] = coverage(interval, truth)
        widths[f"{name}, width"] = interval.high - interval.low if interval else np.nan
    return coverages | widths


def _conservative_z_interval(cohort: SimulatedCohort, mean_auc: float) -> auc.Estimate:
    """Nadeau and Bengio's interval whose variance comes from the differences between random halves of the cohort."""
    everyone = np.ones(cohort.patients, bool)
    halves = [_draw_stratified(cohort, everyone, share=0.5) for _ in range(HALVINGS)]
    differences = []
    for in_half in halves:
        one_half = _fit_random_splits(cohort, in_half, RANDOM_SPLITS_OF_A_HALF)
        other_half = _fit_random_splits(cohort, ~in_half, RANDOM_SPLITS_OF_A_HALF)
        differences.append(other_half.aucs.mean() - one_half.aucs.mean())
    se = np.sqrt(np.mean(np.square(differences)) / 2)
    margin = Z95 * se
    return auc.Estimate(mean_auc, low=max(mean_auc - margin, 0), high=min(mean_auc + margin, 1), se=se)


class RandomSplitAucs(NamedTuple):
    """The AUC that was measured in each random split, and the mean true AUC of the splits' models."""

    aucs: np.ndarray
    true_auc: float


def _fit_random_splits(cohort: SimulatedCohort, is_eligible: np.ndarray, splits: int) -> RandomSplitAucs:
    """Splits the eligible patients at random `splits` times, and fits and tests a logistic regression each time."""
    is_test = np.array([_draw_stratified(cohort, is_eligible, TEST_SHARE) for _ in range(splits)])
    models = LogisticModels.fit(cohort, is_eligible & ~is_test, ON_ALL_FEATURES)
    # Each split counts as a repeat, whose fold 1 is the test set.
    test_aucs = placements(cohort.labels, models.scores, folds=is_test).fold_aucs[:, 1]
    return RandomSplitAucs(test_aucs, models.true_aucs.mean())


def _draw_stratified(cohort: SimulatedCohort, is_eligible: np.ndarray, share: float) -> np.ndarray:
    """Marks this share of the eligible patients of each class, and at least one of each."""
    is_drawn = np.zeros(cohort.patients, bool)
    for label in (0, 1):
        candidates = np.flatnonzero(is_eligible & (cohort.labels == label))
        count = max(round(share * candidates.size), 1)
        is_drawn[cohort.rng.permutation(candidates)[:count]] = True
    return is_drawn


def _measure_thresholds(cohort: SimulatedCohort, models: LogisticModels) -> ValuesByTable:
    """Compares the reported rates with the models' true rates on new patients.

    The true rates are taken at the threshold that calls the same share of patients positive.
    """
    labels = cohort.labels
    scores = cohort.held_out_scores(models.scores)
    calls = held_out_calls(labels, scores, cohort.folds)
    calls_by_same_patients = np.array([of_repeat >= choose_threshold(labels, of_repeat) for of_repeat in scores])
    coverage_in_one_repeat = _rate_coverage(labels, calls[:1], models.first_repeat())
    return {
        CoverageTable.THRESHOLD_BIAS: {
            "Other folds": _bias_of_rates(labels, calls, models),
            "The same patients": _bias_of_rates(labels, calls_by_same_patients, models),
        },
        CoverageTable.RATES: {
            **_rate_coverage(labels, calls, models),
            "All seven, one repeat": list(coverage_in_one_repeat.values()),
        },
    }


def _bias_of_rates(labels: np.ndarray, calls: np.ndarray, models: LogisticModels) -> float:
    """The reported sum of sensitivity and specificity, minus the true sum."""
    counts = ConfusionCounts.from_calls(labels, calls)
    truth = models.true_rates(calls.mean())
    return counts.sensitivity().value + counts.specificity().value - (truth.sensitivity + truth.specificity)


def _rate_coverage(labels: np.ndarray, calls: np.ndarray, models: LogisticModels) -> dict[str, float]:
    """Checks the interval of each rate. `calls` has a row for each repeat."""
    intervals = compute_rates(ConfusionCounts.from_calls(labels, calls), design_effect(repeats=len(calls)))
    truths = compute_rates(_expected_counts(labels, models.true_rates(calls.mean())))
    coverages = {}
    for name in RATE_COLUMNS:
        truth = truths[name]
        coverages[name] = coverage(intervals[name], truth.value) if truth else np.nan
    return coverages


def _expected_counts(labels: np.ndarray, rates: TrueRates) -> ConfusionCounts:
    positives = labels.sum()
    negatives = labels.size - positives
    return ConfusionCounts(
        tp=rates.sensitivity * positives,
        fp=(1 - rates.specificity) * negatives,
        fn=(1 - rates.sensitivity) * positives,
        tn=rates.specificity * negatives,
    )
