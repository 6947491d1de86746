"""A saved model's threshold carries over to new patients, in simulated cohorts with a weak signal."""

import numpy as np
import pytest

from scripts.new_patients import LEARNERS, CohortDesign, gap_in_positive_calls

WEAK_SIGNAL = CohortDesign(patients=150, positives=50, features=30, best_auc=0.7)


@pytest.mark.thorough
@pytest.mark.parametrize("learner", LEARNERS)
def test_nine_of_ten_models_call_as_many_new_patients_positive_as_their_folds_did(learner):
    gaps = (gap_in_positive_calls(LEARNERS[learner], WEAK_SIGNAL, np.random.default_rng(seed)) for seed in range(30))
    with_threshold = (gap for gap in gaps if gap is not None)
    assert sum(abs(next(with_threshold)) <= 0.15 for _ in range(10)) >= 9
