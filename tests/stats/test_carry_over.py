"""Thresholds between models whose probabilities differ in scale."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr

from harness.stats.carry_over import ScoreScale, TrainingScores, carried_threshold
from harness.stats.thresholds import ConfusionCounts, held_out_calls, with_guesses

SEEDS = st.integers(0, 2**32 - 1)
LABELS = np.repeat([0, 1], 100)
FOLDS = np.arange(200)[None] % 5


def youden(calls):
    counts = ConfusionCounts.from_calls(LABELS, calls)
    return counts.sensitivity().value + counts.specificity().value - 1


@given(SEEDS)
def test_the_classes_do_not_depend_on_the_scale_of_each_folds_model(seed):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(size=FOLDS.shape) + 2 * LABELS
    rescaled = expit(rng.uniform(0.01, 2, 5)[FOLDS] * log_odds + rng.normal(0, 3, 5)[FOLDS])
    calls = held_out_calls(LABELS, rescaled, FOLDS)
    assert (calls == held_out_calls(LABELS, expit(log_odds), FOLDS)).all()
    assert youden(calls) > 0.45


@given(SEEDS)
def test_a_folds_labels_have_no_say_in_its_classes(seed):
    scores = np.random.default_rng(seed).normal(size=FOLDS.shape) + LABELS
    in_first = FOLDS == 0
    turned = np.where(in_first[0], 1 - LABELS, LABELS)
    assert (held_out_calls(turned, scores, FOLDS) == held_out_calls(LABELS, scores, FOLDS))[in_first].all()


def test_a_wanted_sensitivity_is_about_reached():
    scores = np.random.default_rng(0).normal(size=FOLDS.shape) + LABELS + FOLDS
    assert held_out_calls(LABELS, scores, FOLDS, 0.9)[0, LABELS == 1].mean() == pytest.approx(0.9, abs=0.04)


def test_a_model_of_one_yes_or_no_input_keeps_that_inputs_rates():
    has_sign = np.random.default_rng(0).random(200) < 0.15 + 0.2 * LABELS
    assert (held_out_calls(LABELS, 0.1 * FOLDS + 0.05 * has_sign, FOLDS) == has_sign).all()


def test_constant_folds_have_no_class_and_count_as_guesses():
    perfect_in_two = np.where(FOLDS < 2, LABELS + np.arange(200) / 1000, 0.3 + FOLDS / 100)
    calls = held_out_calls(LABELS, perfect_in_two, FOLDS)
    assert (np.isnan(calls) == (FOLDS >= 2)).all()
    assert youden(with_guesses(calls)) == pytest.approx(2 / 5)
    assert with_guesses(held_out_calls(LABELS, FOLDS / 10, FOLDS)) is None


def test_a_saved_model_with_a_stronger_penalty_calls_the_same_share_positive():
    values = np.random.default_rng(0).permutation(np.linspace(-1, 1, 200))
    of_folds = 0.4 + 0.3 * values
    scales = [ScoreScale.from_probabilities(of_folds[FOLDS[0] != fold]) for fold in range(5)]
    saved_model = 0.2 + 0.001 * values
    threshold = carried_threshold(of_folds, FOLDS[0], TrainingScores(scales, saved_model), 0.25)
    assert np.mean(saved_model >= threshold) == pytest.approx(0.25, abs=0.02)


def test_a_model_that_knows_its_patients_by_heart_gets_its_threshold_from_held_out_ones():
    rng = np.random.default_rng(0)
    by_heart = 0.1 + 0.8 * LABELS + rng.normal(0, 0.02, 200)
    held_out = rng.uniform(0.4, 0.6, 200)
    training = TrainingScores([ScoreScale.from_probabilities(by_heart)] * 5, by_heart)
    assert carried_threshold(held_out, FOLDS[0], training, 0.75) == pytest.approx(0.45, abs=0.02)


def test_a_model_that_gives_its_own_patients_only_0_and_1_does_so_too():
    held_out = np.linspace(0.1, 0.5, 200)
    training = TrainingScores([ScoreScale.from_probabilities(LABELS.astype(float))] * 5, LABELS.astype(float))
    assert carried_threshold(held_out, FOLDS[0], training, 0.5) == pytest.approx(0.3, abs=0.001)


@pytest.mark.parametrize("share", [0.02, 0.3, 0.98])
def test_the_threshold_of_a_model_with_two_values_lies_between_them(share):
    two_values = 0.2 + 0.2 * LABELS
    many_values = np.linspace(0.05, 0.6, 200)
    training = TrainingScores([ScoreScale.from_probabilities(two_values)] * 5, two_values)
    assert carried_threshold(two_values, FOLDS[0], training, share) == pytest.approx(0.3)
    assert 0.2 < carried_threshold(many_values, FOLDS[0], training, share) < 0.4


def test_tiny_folds_do_not_flatter_the_rates():
    shift = 1.2
    pairs = np.arange(200)[None] % 100
    cohorts = (np.random.default_rng(seed).normal(size=pairs.shape) + shift * LABELS for seed in range(10))
    mean_youden = np.mean([youden(held_out_calls(LABELS, scores, pairs)) for scores in cohorts])
    assert mean_youden == pytest.approx(2 * ndtr(shift / 2) - 1, abs=0.06)


def test_a_wanted_sensitivity_is_about_reached_in_tiny_folds():
    pairs = np.arange(200)[None] % 100
    scores = np.random.default_rng(0).normal(size=pairs.shape) + LABELS
    assert held_out_calls(LABELS, scores, pairs, 0.9)[0, LABELS == 1].mean() == pytest.approx(0.9, abs=0.02)


def test_a_constant_model_has_no_threshold():
    training = TrainingScores([ScoreScale(0.4, 0.1)] * 5, [0.4] * 200)
    assert carried_threshold(np.linspace(0, 1, 200), FOLDS[0], training, 0.5) is None
