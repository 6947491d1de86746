"""The AUC of noise when a patient counts as their highest lesion."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.stats.auc import cross_validated_auc
from harness.stats.chance import chance_level, chance_roc
from harness.stats.delong import placements

LESIONS = st.lists(st.integers(1, 6), min_size=1, max_size=8)


@given(LESIONS, LESIONS)
def test_the_level_is_the_mean_over_all_pairs_and_the_area_under_its_curve(of_positives, of_negatives):
    labels = np.repeat([1, 0], [len(of_positives), len(of_negatives)])
    lesions = np.array(of_positives + of_negatives)
    expected = np.mean([ours / (ours + theirs) for ours, theirs in product(of_positives, of_negatives)])
    assert chance_level(labels, lesions) == pytest.approx(max(expected, 0.5))
    false_rates, true_rates = chance_roc(labels, lesions)
    assert np.trapezoid(true_rates, false_rates) == pytest.approx(expected, abs=1e-3)


def test_the_highest_of_random_scores_has_that_auc_and_is_not_called_better():
    rng = np.random.default_rng(0)
    lesions = rng.choice([1, 1, 1, 2, 3, 5], 20_000)
    labels = (rng.random(lesions.size) < 1 - 0.7**lesions).astype(int)
    highest = rng.beta(lesions, 1)
    level = chance_level(labels, lesions)
    estimate = cross_validated_auc(placements(labels, highest, chance=level))
    assert 0.58 < estimate.low < level < estimate.high
    assert estimate.p_chance > 0.05
