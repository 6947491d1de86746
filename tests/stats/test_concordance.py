"""Every way to the AUC gives the same number."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from harness.stats.concordance import auc_of_counts, auc_of_scores
from harness.stats.delong import placements

COARSE_SCORES = st.lists(st.integers(0, 4), min_size=1, max_size=12)


@given(COARSE_SCORES, COARSE_SCORES)
def test_scores_counts_and_placements_give_the_auc_of_scikit_learn(positives, negatives):
    labels = np.repeat([1, 0], [len(positives), len(negatives)])
    scores = np.array(positives + negatives)
    class_counts = [(negatives.count(score), positives.count(score)) for score in range(5)]
    auc = auc_of_scores(np.array(positives), np.array(negatives))
    assert auc == auc_of_counts(class_counts)
    assert auc == pytest.approx(roc_auc_score(labels, scores))
    assert auc == pytest.approx(placements(labels, scores).auc)
