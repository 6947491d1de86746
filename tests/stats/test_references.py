"""Odds ratios, ICC, ComBat and survival beside R 4 (glm, logistf, irr, survival) and neuroCombat 0.2."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.contract import Context, TrainingSet
from harness.entries import select_entries
from harness.stats import agreement, survival
from harness.stats.combat import fit_combat
from harness.stats.site_effect import site_effects
from tests.helpers import read_rows
from zoo.combined_logistic import method as combined
from zoo.common.rad_score import not_redundant
from zoo.common.regression import regress
from zoo.common.terms import column_terms


def columns(rows, *names):
    return np.array([[row[name] for row in rows] for name in names], float)


def harmonised(values, sites):
    combat = fit_combat(values, sites)
    return np.array([combat.apply(row, site) for row, site in zip(values, sites, strict=True)])


def test_the_icc_and_its_interval_are_those_of_irr():
    first = np.array([9, 6, 8, 7, 10, 6, 3.5])
    second = np.array([8, 5.5, 8.4, 6, 9, 7, 2])
    icc_and_interval = agreement.icc(first, second), *agreement.icc_interval(first, second)
    assert icc_and_interval == pytest.approx([0.9093178414, 0.5888717383, 0.9836253840])


def test_survival_figures_are_those_of_r(data):
    rows = read_rows(data / "hcc_recurrence/cohort.csv")
    times, events, label, age = columns(rows, "RFS", "Recurrence", "Vascularinvasion", "Age")
    events = events > 0
    label = label > 0
    assert survival.compare_survival(times, events, label) == pytest.approx(
        [1.619445983, 1.076440321, 2.436368502, 0.020865898]
    )
    assert [survival.c_index(times, events, risk) for risk in (label, age)] == pytest.approx([0.55092593, 0.46021339])
    assert [survival.median_time(times[who], events[who]) for who in (label, ~label)] == [8, 23]
    at, height = survival.kaplan_meier(times[label], events[label])
    assert height[at <= 36][-1] == pytest.approx(0.3114111498)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.booleans()), min_size=2, max_size=12))
def test_any_follow_up_gives_finite_figures_or_none(patients):
    times, events, groups = map(np.array, zip(*patients, strict=True))
    figures = survival.compare_survival(times.astype(float), events, groups)
    assert all(np.isfinite(figure) for figure in figures if figure is not None)


def test_separated_classes_get_the_coefficients_of_logistf():
    x = np.transpose([range(1, 11), [0, 0, 1, 0, 1, 0, 0, 1, 1, 0], range(2, 22, 2), [7] * 10]).astype(float)
    regression = regress(x, np.repeat([0, 1], 5), np.arange(10))
    first, second, twice_the_first, constant = regression.effects
    assert [regression.intercept, first.log_odds, second.log_odds] == pytest.approx(
        [-4.2766453, 0.87955, -1.3460637], rel=1e-5
    )
    assert (first.is_firth, twice_the_first, constant) == (True, None, None)


def test_copies_of_a_lesion_do_not_narrow_an_odds_ratios_interval():
    x = np.random.default_rng(0).normal(size=(200, 1))
    labels = np.arange(200) % 2
    once, thrice = (regress(x.repeat(n, 0), labels.repeat(n), np.arange(200).repeat(n)).effects[0] for n in (1, 3))
    assert (thrice.log_odds, thrice.se) == pytest.approx((once.log_odds, once.se), rel=0.03)


def test_combat_gives_neurocombats_values_which_fool_a_linear_model_and_not_a_forest(data):
    rows = read_rows(data / "lung_scanners/cohort.csv")
    x = columns(rows, *(name for name in rows[0] if name.startswith("T1_"))).T
    sites = [r["Manufacturer"] for r in rows]
    combat = fit_combat(x, sites)
    expected = [[-6.133447998, -1.895821465, 1433600.397], [21.67644673, -0.7355408687, 1870533.326]]
    for row, values in enumerate(expected):
        assert combat.apply(x[row], sites[row])[[0, 40, 101]] == pytest.approx(values)
    assert combat.apply(x[0], "another maker").tolist() == x[0].tolist()
    before, after = site_effects(x, np.array(sites), np.arange(len(x)) % 2)
    assert after.auc < 0.6 < before.auc and after.forest_auc > before.forest_auc  # These features are far from normal.


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_combat_keeps_gaps_and_constant_features_and_follows_a_change_of_unit(seed, features):
    x = np.random.default_rng(seed).normal(size=(12, features + 1))
    sites = ["a"] * 5 + ["b"] * 6 + [""]
    x[:, 0] = 3
    x[0, 1] = np.nan
    plain = harmonised(x, sites)
    other = harmonised(1000 * x + 5, sites)
    assert (plain[:, 0] == 3).all() and np.isnan(plain).sum() == 1 and (plain[-1] == x[-1]).all()
    np.testing.assert_allclose(other, 1000 * plain + 5, rtol=1e-5)


def test_redundant_features_go_wherever_they_stand():
    x = np.random.default_rng(0).normal(size=(60, 300))
    x[:, 7] = -x[:, 3]
    x[:, 299] = np.exp(x[:, 5])
    assert sorted({*range(300)} - {*not_redundant(x, 0.9)}) == [7, 299]


def test_a_number_that_few_patients_have_gets_no_term():
    samples = [{"pivka": 731.7 + i if i < 5 else np.nan} for i in range(20)]
    assert len(list(column_terms("pivka", samples, np.arange(20)))) == 1
    assert not list(column_terms("pivka", samples, np.arange(20) // 2))


@pytest.mark.slow
@pytest.mark.parametrize(("patients", "features"), [(60, 30), (250, 100)])
def test_the_rad_score_of_noise_is_significant_at_most_about_once_in_twenty(patients, features):
    settings = select_entries(["combined_logistic"])[0].manifest("paper").settings
    z = []
    for seed in range(1000, 1150):
        rng = np.random.default_rng(seed)
        context = Context(settings, is_final=True)
        samples = [{f"f{k}": v for k, v in enumerate(row)} for row in rng.normal(size=(patients, features)).tolist()]
        combined.fit(TrainingSet(samples, (rng.random(patients) < 0.4).astype(int), np.arange(patients)), context)
        effects = [variable["alone"] for variable in context.records["final_model"]["variables"]]
        z += [effect["log_odds"] / effect["se"] for effect in effects]
    assert len(z) < 50 and np.sum(np.abs(z) > 1.96) / 150 < 0.08
