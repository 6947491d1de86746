"""Repeated folds, the comparison with the best, and thresholds."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

from harness.results.metrics import compute_rates
from harness.stats import auc, calibration, ranking
from harness.stats.delong import placements
from harness.stats.thresholds import ConfusionCounts, choose_threshold, design_effect, fold_thresholds, wilson

SEEDS = st.integers(0, 2**32 - 1)


def cohort(seed, patients=60, repeats=3):
    rng = np.random.default_rng(seed)
    labels = np.arange(patients) % 2
    orders = [np.lexsort((rng.random(patients), labels)) for _ in range(repeats)]
    folds = np.array([np.argsort(order) % 3 for order in orders])
    return rng, labels, folds


@given(SEEDS)
def test_the_variance_is_the_sum_of_its_three_parts_worked_out_patient_by_patient(seed):
    rng, labels, folds = cohort(seed, 25)
    scores = rng.integers(6, size=25) + rng.random(folds.shape) + rng.integers(5) * labels
    deviations = np.zeros(folds.shape)
    aucs = np.zeros((3, 3))
    for repeat, fold in np.ndindex(3, 3):
        in_fold = folds[repeat] == fold
        aucs[repeat, fold] = roc_auc_score(labels[in_fold], scores[repeat, in_fold])
        for patient in np.flatnonzero(in_fold):
            others = scores[repeat, in_fold & (labels != labels[patient])]
            placement = np.mean(np.sign(scores[repeat, patient] - others) * (2 * labels[patient] - 1) + 1) / 2
            class_size = in_fold.sum() - others.size
            deviations[repeat, patient] = (placement - aucs[repeat, fold]) / 3 / np.sqrt(class_size * (class_size - 1))
    averaged = np.sum(deviations.mean(axis=0) ** 2)
    single = np.sum(deviations**2) / 3
    fold_placements = placements(labels, scores, folds)
    assert fold_placements.fold_aucs == pytest.approx(aucs)
    assume(averaged > 0)
    z = (aucs.mean() - 0.5) / single**0.5
    needed = min(1, max(1 if z < 2 else 4 / z**2, 3 * 3 / (3 * 2) * (single - averaged) / averaged))
    assert fold_placements.variance == pytest.approx(single + needed * averaged + aucs.mean(axis=1).var(ddof=1) / 3)
    assert placements(labels, scores, folds, fitted=False).variance == pytest.approx(single)


@given(SEEDS, st.integers(2, 9))
def test_copies_of_one_repeat_add_no_patients(seed, times):
    rng, labels, folds = cohort(seed, repeats=1)
    scores = stats.norm.cdf(rng.normal(size=folds.shape) + labels)
    copies = np.repeat(scores, times, axis=0), np.repeat(folds, times, axis=0)
    once = placements(labels, scores, folds)
    often = placements(labels, *copies)
    delong = placements(labels, scores, folds, fitted=False).variance
    assert once.variance == pytest.approx(2 * delong)
    assert often.variance == pytest.approx((1 + often.nearness_to_chance) * delong)
    assert ConfusionCounts.from_calls(labels, copies[0] > 0.5) == ConfusionCounts.from_calls(labels, scores > 0.5)
    for one, many in zip(calibration.bins(labels, scores), calibration.bins(labels, copies[0]), strict=True):
        assert vars(many) == pytest.approx(vars(one))


def test_a_stable_model_far_above_chance_gets_a_narrower_interval_and_noise_does_not():
    rng, labels, folds = cohort(0, 600, repeats=5)
    shared = rng.normal(size=600)
    stable = placements(labels, shared + 1.5 * labels + rng.normal(0, 0.05, folds.shape), folds)
    unstable = placements(labels, 1.5 * labels + rng.normal(size=folds.shape), folds)
    noise = placements(labels, shared + rng.normal(0, 0.05, folds.shape), folds)
    assert stable.training_share < 0.1
    assert unstable.training_share == noise.training_share == 1


def test_entries_are_compared_on_the_repeats_that_both_have():
    rng, labels, folds = cohort(0)
    scores = rng.normal(size=folds.shape) + np.outer([0, 3, 3], labels)
    lucky_later = placements(labels, scores, folds)
    network = placements(labels, scores[0] + labels / 2, folds[0])
    assert lucky_later.auc > network.auc
    first_repeat = auc.paired_difference(placements(labels, scores[0], folds[0]), network)
    assert auc.paired_difference(lucky_later, network) == first_repeat
    assert [standing.rank for standing in ranking.standings_in_cohort([lucky_later, network])] == [1, 2]


@pytest.mark.parametrize(("others", "dunnett"), [(1, 1.645), (2, 1.916), (5, 2.234), (9, 2.417)])
def test_hsus_critical_value_is_dunnetts_for_independent_entries(others, dunnett):
    assert ranking._critical_value(np.eye(others + 1)[1:] - np.eye(others + 1)[0]) == pytest.approx(dunnett, abs=0.03)


def test_near_copies_of_an_entry_hardly_raise_the_critical_value():
    differences = np.ones((10, 50)) + np.random.default_rng(0).normal(0, 0.01, (10, 50))
    assert ranking._critical_value(differences) == pytest.approx(1.645, abs=0.04)


def test_clear_gaps_give_narrow_ranks():
    rng, labels, folds = cohort(1, 600)
    placements_by_entry = [
        placements(labels, rng.normal(size=folds.shape) + gap * labels, folds) for gap in (0, 2, 0, 1, 2)
    ]
    standings = ranking.standings_in_cohort(placements_by_entry)
    assert [(standing.low, standing.high) for standing in standings] == [(4, 5), (1, 2), (4, 5), (3, 3), (1, 2)]
    assert [standing.could_be_best for standing in standings] == [False, True, False, False, True]


@given(SEEDS, st.lists(st.tuples(st.floats(0, 2), st.integers(1, 3)), min_size=1, max_size=6))
def test_any_entries_have_a_first_and_ranks_inside_their_intervals(seed, entries):
    rng, labels, folds = cohort(seed, 30)
    placements_by_entry = [
        placements(labels, rng.integers(3, size=(r, 30)) + gap * labels, folds[:r]) for gap, r in entries
    ]
    standings = ranking.standings_in_cohort(placements_by_entry)
    assert min(standing.rank for standing in standings) == 1
    assert all(1 <= standing.low <= standing.rank <= standing.high <= len(standings) for standing in standings)


@given(SEEDS, st.floats(0.05, 1))
def test_a_threshold_is_the_best_point_of_the_roc_curve(seed, wanted):
    rng, labels, _ = cohort(seed, 31)
    scores = rng.integers(8, size=31) + 2 * labels
    false, true, _ = roc_curve(labels, scores, drop_intermediate=False)
    counts = ConfusionCounts.from_calls(labels, scores >= choose_threshold(labels, scores))
    assert counts.sensitivity().value + counts.specificity().value - 1 == pytest.approx((true - false).max())
    counts = ConfusionCounts.from_calls(labels, scores >= choose_threshold(labels, scores, wanted))
    assert counts.sensitivity().value >= wanted - 1e-9
    assert 1 - counts.specificity().value == pytest.approx(false[true >= wanted - 1e-12].min())


@given(SEEDS)
def test_a_folds_own_patients_have_no_say_in_its_threshold(seed):
    rng, labels, folds = cohort(seed, repeats=1)
    scores = rng.normal(size=folds.shape) + labels
    in_first = folds == 0
    changed = fold_thresholds(np.where(in_first[0], 1 - labels, labels), np.where(in_first, -scores, scores), folds)
    assert (changed[in_first] == fold_thresholds(labels, scores, folds)[in_first]).all()


@given(st.integers(0, 40), st.integers(0, 40))
def test_wilsons_interval_is_scipys(hits, misses):
    if hits + misses:
        expected = stats.binomtest(hits, hits + misses).proportion_ci(method="wilson")
        assert wilson(hits, hits + misses)[1:] == pytest.approx(tuple(expected))


def test_one_repeat_halves_the_patients_behind_a_rates_interval():
    assert compute_rates(ConfusionCounts(16, 10, 4, 30), design_effect(1))["sensitivity"] == wilson(8, 10)
