"""Hazard ratios that are very large, very small, or do not exist."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from harness.report.document.sections.survival import Grouping
from harness.stats.survival import compare_survival


def efron_peak(times, events, is_positive):
    """The hazard ratio by the definition of Efron's partial likelihood."""

    def loss(log_ratio):
        risk = np.exp(log_ratio * is_positive)
        total = 0.0
        for time in np.unique(times[events]):
            tied = events & (times == time)
            shares = np.arange(tied.sum()) / tied.sum()
            total += np.log(risk[times >= time].sum() - shares * risk[tied].sum()).sum() - np.log(risk[tied]).sum()
        return total

    return np.exp(minimize_scalar(loss, bounds=(-12, 12), options={"xatol": 1e-8}).x)


@pytest.mark.parametrize("seed", range(6))
def test_a_strong_effect_in_a_small_group_has_its_ratio(seed):
    random = np.random.default_rng(seed)
    is_positive = np.arange(100) < 10
    months = np.ceil(random.exponential(np.where(is_positive, 4, 40)))
    followed = random.uniform(12, 80, 100).round()
    times = np.minimum(months, followed)
    events = months <= followed
    comparison = compare_survival(times, events, is_positive)
    assert comparison.hazard_ratio == pytest.approx(efron_peak(times, events, is_positive), rel=1e-5)
    assert compare_survival(times, events, ~is_positive)[:3] == pytest.approx(
        [1 / comparison.hazard_ratio, 1 / comparison.ci_high, 1 / comparison.ci_low]
    )


def test_groups_that_do_not_overlap_have_no_ratio_and_say_so():
    times = np.arange(1.0, 21)
    events = np.ones(20, bool)
    is_positive = np.arange(20) < 10
    group = Grouping("label", times, events, is_positive, is_positive)
    assert (group.comparison.hazard_ratio, group.ratio_text) == (None, "not estimable")
    assert group.comparison.logrank_p < 0.001
