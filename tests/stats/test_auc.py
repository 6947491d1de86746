import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics as reference

from harness.results.metrics import classification_metrics
from harness.stats import auc
from harness.stats.delong import placements, two_sided_p
from harness.stats.metrics import confusion, segmentation_metrics
from tests.helpers import read_rows


@pytest.fixture(scope="module")
def asah(data):
    rows = read_rows(data / "reference" / "asah.csv")
    scores = {name: np.array([float(row[name]) for row in rows]) for name in ("wfns", "s100b", "ndka")}
    return np.array([int(row["outcome"] == "Poor") for row in rows]), scores


@pytest.mark.parametrize(
    ("name", "area", "variance"),
    [
        ("wfns", 0.823678861788618, 0.00146991470882363),
        ("s100b", 0.731368563685637, 0.00266868245717244),
        ("ndka", 0.611957994579946, 0.0031908105493913),
    ],
)
def test_delong_agrees_with_proc(asah, name, area, variance):
    marker_placements = placements(asah[0], asah[1][name])
    assert (marker_placements.auc, marker_placements.variance) == pytest.approx((area, variance), abs=1e-9)


def test_interval_and_paired_test_agree_with_proc(asah):
    labels, scores = asah
    interval = auc.delong_auc(labels, scores["ndka"])
    assert (interval.low, interval.high) == pytest.approx((0.501244999271703, 0.722670989888189), abs=1e-9)
    difference = placements(labels, scores["wfns"]) - placements(labels, scores["s100b"])
    z = difference.auc / np.sqrt(difference.variance)
    assert (z, two_sided_p(z)) == pytest.approx((2.20898359144091, 0.0271757822291882), abs=1e-9)


def test_the_headline_worked_by_hand():
    # In each fold the placements are 1/2 and 1 for both classes: AUC 3/4, variance 2 × (1/8) / 2.
    labels = np.tile([0, 0, 1, 1], 2)
    scores = np.tile([0.1, 0.5, 0.4, 0.9], 2)
    estimate = auc.cross_validated_auc(placements(labels, scores, np.repeat([0, 1], 4)))
    se = np.sqrt(2 * (1 / 8 + 1 / 8)) / 2
    bounds = expit(logit(0.75) + np.array([-1, 1]) * 1.959964 * se / (0.75 * 0.25))
    assert (estimate.value, estimate.se, estimate.low, estimate.high) == pytest.approx((0.75, se, *bounds))
    assert estimate.p_chance == pytest.approx(two_sided_p(logit(0.75) * 0.75 * 0.25 / se))


def test_chance_is_not_beaten_where_the_interval_holds_it():
    labels = np.tile([0, 0, 0, 1, 1, 1], 9)
    scores = np.tile([1, 2, 5, 3, 4, 6], 9)
    estimate = auc.cross_validated_auc(placements(labels, scores, np.repeat(range(9), 6)))
    assert estimate.low < 0.5 < estimate.high and estimate.p_chance > 0.05
    assert estimate.p_against(0.5) < 0.05  # on the linear scale


def test_with_one_positive_a_fold_a_single_mistake_moves_the_interval_a_little():
    labels = np.tile([0] * 9 + [1], 5)
    folds = np.repeat(range(5), 10)
    scores = np.tile(np.arange(10.0), 5)
    perfect = auc.cross_validated_auc(placements(labels, scores, folds))
    scores[9] = 7.5
    nearly = auc.cross_validated_auc(placements(labels, scores, folds))
    assert nearly.value == pytest.approx(44 / 45)
    assert perfect.low - 0.05 < nearly.low < perfect.low


def test_a_shift_between_folds_does_not_move_the_headline():
    labels = np.tile([0, 0, 1, 1], 2)
    folds = np.repeat([0, 1], 4)
    scores = np.array([0.1, 0.15, 0.2, 0.25, 0.6, 0.7, 0.8, 0.9])
    assert auc.cross_validated_auc(placements(labels, scores, folds)).value == 1
    assert auc.delong_auc(labels, scores).value == 0.75


@pytest.mark.parametrize(("slope", "value"), [(1, 1.0), (0, 0.5), (-1, 0.0)])
def test_degenerate_scores_get_an_interval_that_narrows_with_more_patients(slope, value):
    widths = []
    for patients in (10, 50, 500):
        labels = np.arange(patients) % 2
        estimate = auc.cross_validated_auc(placements(labels, slope * labels, np.arange(patients) % 5))
        assert estimate.low <= estimate.value == value <= estimate.high
        widths.append(estimate.high - estimate.low)
    assert widths[0] > 0.5 > widths[1] > widths[2] > 0.005


@st.composite
def cohorts(draw):
    """Few patients and coarse scores: ties, perfect folds and folds with one patient of a class."""
    sizes = draw(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=2, max_size=5))
    labels = np.concatenate([np.repeat([0, 1], size) for size in sizes])
    scores = st.lists(st.integers(0, 3), min_size=len(labels), max_size=len(labels)).map(np.array)
    return labels, np.repeat(range(len(sizes)), np.sum(sizes, axis=1)), draw(scores), draw(scores)


@given(cohorts())
def test_any_cohort_gets_the_right_auc_in_an_interval_of_some_width(cohort):
    labels, folds, scores, _ = cohort
    estimate = auc.cross_validated_auc(placements(labels, scores, folds))
    by_fold = [reference.roc_auc_score(labels[folds == k], scores[folds == k]) for k in np.unique(folds)]
    assert estimate.value == pytest.approx(np.mean(by_fold))
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert estimate.high - estimate.low > 0.01
    assert (estimate.p_chance < 0.05) == (not estimate.low <= 0.5 <= estimate.high)


@given(cohorts())
def test_differences_are_antisymmetric_and_an_entry_ties_with_itself(cohort):
    labels, folds, *scores = cohort
    a, b = (placements(labels, each, folds) for each in scores)
    forward = auc.paired_difference(a, b)
    back = auc.paired_difference(b, a)
    assert (forward.value, forward.low, forward.se) == pytest.approx((-back.value, -back.high, back.se))
    assert forward.low < forward.high
    assert auc.paired_difference(a, a).p_against(0) == 1


def test_nadeau_bengio_worked_by_hand():
    labels = np.tile([0, 0, 1, 1], 3)
    scores = np.array([1, 2, 3, 4, 1, 3, 2, 4, 1, 4, 2, 3])
    estimate = auc.corrected_t_auc(placements(labels, scores, np.repeat([0, 1, 2], 4)).fold_aucs, 1 / 2)
    assert (estimate.value, estimate.se) == pytest.approx((0.75, 0.25 * np.sqrt(1 / 3 + 1 / 2)))


def test_holm():
    assert auc.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert auc.holm([]) == []


def test_threshold_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=60)
    probabilities = rng.integers(11, size=60) / 10
    called = probabilities >= 0.5
    assert classification_metrics(labels, probabilities) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, called),
            "sensitivity": reference.recall_score(labels, called),
            "specificity": reference.recall_score(labels, called, pos_label=0),
            "ppv": reference.precision_score(labels, called),
            "npv": reference.precision_score(labels, called, pos_label=0),
            "f1": reference.f1_score(labels, called),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, called),
            "brier": reference.brier_score_loss(labels, probabilities),
        }
    )
    assert classification_metrics(labels, probabilities / 4)["ppv"] is None


def test_segmentation_metrics_agree_with_scikit_learn():
    truth, predicted = np.random.default_rng(0).random((2, 500)) < [[0.2], [0.3]]
    assert segmentation_metrics(**confusion(truth, predicted)) == pytest.approx(
        {
            "dice_foreground": reference.f1_score(truth, predicted),
            "dice_mean": reference.f1_score(truth, predicted, average="macro"),
            "miou": reference.jaccard_score(truth, predicted, average="macro"),
            "accuracy": reference.accuracy_score(truth, predicted),
            "kappa": reference.cohen_kappa_score(truth, predicted),
        }
    )


def test_a_score_with_few_positives_is_covered_nineteen_times_in_twenty():
    rng = np.random.default_rng(0)
    labels = (np.arange(50) < 7).astype(int)
    intervals = [auc.cross_validated_auc(placements(labels, rng.normal(size=50))) for _ in range(2000)]
    assert np.mean([interval.low <= 0.5 <= interval.high for interval in intervals]) > 0.945
