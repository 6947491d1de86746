"""The statistics behind the report's curves and tables."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from harness.stats import calibration
from harness.stats.auc import detectable_difference, subgroup_auc
from harness.stats.curves import mean_roc, net_benefit, roc
from harness.stats.groups import associations, compare_counts, compare_numbers
from tests.helpers import read_rows


@pytest.mark.parametrize("variable", ["famhistory", "all"])
def test_net_benefit_matches_dcurves_at_every_positive_threshold(data, variable):
    cohort = read_rows(data / "reference/dcurves_cohort.csv")
    rows = read_rows(data / "reference/dcurves_net_benefit.csv")
    expected = {float(r["threshold"]): float(r["net_benefit"]) for r in rows if r["variable"] == variable}
    del expected[0]
    labels = np.array([row["cancer"] == "TRUE" for row in cohort], dtype=int)
    benefits = net_benefit(labels, np.array([float(row.get(variable, 1)) for row in cohort]), np.array(list(expected)))
    assert len(expected) == 99
    assert benefits == pytest.approx(list(expected.values()), abs=1e-12)


def test_a_patient_at_the_threshold_is_treated():
    benefits = net_benefit(np.array([1, 1, 0, 0]), np.array([0.2, 0.9, 0.2, 0.1]), np.array([0.2, 0.5]))
    assert benefits == pytest.approx([2 / 4 - 1 / 4 * 0.25, 1 / 4])


@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (2, 0), (0.01, 0), (-1, 0), (1, 0.7)])
def test_calibration_recovers_a_known_distortion(stretch, shift):
    """Two groups of 100 with true rates of 0.2 and 0.8, so the estimates and their errors have closed forms."""
    labels = np.repeat([1, 0, 1, 0], [20, 80, 80, 20])
    probabilities = expit(stretch * logit(np.repeat([0.2, 0.8], 100)) + shift)
    slope = calibration.slope(labels, probabilities)
    intercept = calibration.intercept(labels, probabilities)
    assert slope.value == pytest.approx(1 / stretch)
    assert slope.se == pytest.approx(np.sqrt(2 / 20 + 2 / 80) / abs(2 * stretch * logit(0.8)))
    assert intercept.value == pytest.approx(-shift, abs=1e-9)
    if stretch == 1:
        assert intercept.se == pytest.approx((200 * 0.16) ** -0.5)
    bins = sorted(calibration.bins(labels, probabilities), key=lambda group: group.observed)
    assert [(group.patients, group.observed) for group in bins] == [(100, 0.2), (100, 0.8)]
    assert (bins[0].low, bins[0].high) == pytest.approx((0.1334, 0.2888), abs=1e-4)


@pytest.mark.parametrize("probabilities", [[0.5] * 4, [0, 0, 1, 1], [0.9, 0.8, 0.2, 0.1], [0.1, 0.5, 0.5, 0.9]])
def test_constant_or_separating_probabilities_have_no_slope(probabilities):
    labels = np.array([0, 0, 1, 1])
    assert calibration.slope(labels, np.array(probabilities)) is None
    assert calibration.intercept(labels, np.array(probabilities)).value == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_the_mean_roc_curve_has_the_mean_auc_as_its_area(decimals):
    rng = np.random.default_rng(decimals)
    folds = []
    for size in (3, 8, 21, 40):
        labels = np.arange(size) % 3 // 2
        folds.append((labels, (labels + rng.normal(size=size)).round(decimals)))
    x, y = mean_roc([roc(*fold) for fold in folds])
    assert np.trapezoid(y, x) == pytest.approx(np.mean([roc_auc_score(*fold) for fold in folds]), abs=1e-12)
    assert (x[0], y[0], x[-1], y[-1]) == (0, 0, 1, 1) and (np.diff(y) > -1e-12).all()


def test_a_subgroups_auc_compares_within_folds_and_leaves_out_those_with_one_class():
    labels = np.r_[np.arange(12) % 2, 0, 0]
    folds = np.repeat([0, 1, 2], [6, 6, 2])
    subgroup = subgroup_auc(labels, labels + 10.0 * folds, folds)
    assert (subgroup.folds, subgroup.patients, subgroup.estimate.value) == (2, 12, 1)
    assert subgroup.estimate.low < 0.8
    for few in (slice(0, 6), slice(12, 14), slice(0, 0)):
        assert subgroup_auc(labels[few], labels[few], folds[few]).estimate is None


def test_the_test_suits_the_data():
    assert compare_counts(np.array([[30, 20], [20, 30]])) == ("chi-square", pytest.approx(0.0455003, abs=1e-6))
    assert compare_counts(np.array([[3, 1], [1, 3], [0, 0]])) == ("Fisher's exact", pytest.approx(34 / 70))
    # 6 of the 90 ways to divide three pairs among three groups keep every pair together.
    assert compare_counts(2 * np.eye(3, dtype=int)) == ("chi-square, permuted", pytest.approx(6 / 90, abs=0.01))
    assert compare_counts(np.array([[4, 9]])) is None
    even = np.arange(10.0)
    assert compare_numbers([even, even + 2]) == ("Welch's t", pytest.approx(0.1569, abs=1e-3))
    assert compare_numbers([even[:4], even[4:8]]) == ("Mann–Whitney", pytest.approx(2 / 70))
    assert compare_numbers([np.exp(even), np.exp(even + 0.5)]).test == "Mann–Whitney"
    assert compare_numbers([even[:3], even[3:6], even[6:9]]) == ("Kruskal–Wallis", pytest.approx(np.exp(-3.6)))
    assert compare_numbers([np.ones(9), np.ones(9)]) is None


def test_associations_skip_missing_values_and_what_cannot_be_tested():
    nan = np.nan
    values = np.array([[1, 3, 2, 4], [7, 7, 7, 7], [nan, nan, 1, 2], [5, nan, 1, 2], [nan] * 4]).T
    tests = associations(np.array([0, 0, 1, 1]), values)
    assert {column: (auc, n) for column, (auc, _, n) in tests.items()} == {0: (0.75, 4), 3: (0, 3)}


def test_the_detectable_difference_is_the_textbook_multiple_of_the_error():
    assert detectable_difference(0.05, 0.05) == pytest.approx(0.05 * (1.959964 + 0.841621))
