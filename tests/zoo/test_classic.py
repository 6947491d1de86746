"""The entries that learn from tables, called as the harness calls them."""

import importlib
import warnings

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LassoCV
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPRegressor

from harness.cohort.benchmark import Benchmark
from harness.contract import Case, Context, TrainingSet
from harness.entries import select_entries
from harness.pipeline.planning.recipe import CannotRun, choose_images, choose_inputs
from zoo.bagged_ann.method import bootstrap_patients, screen
from zoo.bagged_ann.network import network_output, train_network
from zoo.common.forest import forest_probability, forest_weights
from zoo.common.splits import patient_splits
from zoo.common.tabular import Scaler, fit_deciles, to_ranks
from zoo.lasso_spectral_rf.method import select_by_lasso
from zoo.lasso_spectral_rf.spectral import embed_row, fit_embedding

RADIOMICS = ["radiomics_logistic", "bagged_ann", "zot_svc", "lasso_spectral_rf", "peritumoral_fusion"]
RADIOMICS += ["lasso_logistic", "combined_logistic"]
SMALLER = {"networks": 5, "iterations": 100, "alphas": 10, "lasso_iterations": 200}


def method_and_context(name, **changes):
    """Returns an entry's module, and a context with settings that are smaller still than those of `quick`."""
    settings = select_entries([name])[0].manifest("quick").settings | SMALLER | changes
    return importlib.import_module(f"zoo.{name}.method"), Context(settings)


def cross_validate(name, x, labels, folds=3):
    method, context = method_and_context(name)
    samples = [{f"f{i}": value for i, value in enumerate(row)} for row in x.tolist()]
    if hasattr(method, "prepare"):
        samples = [method.prepare(Case(features=sample), context) for sample in samples]
    aucs = []
    for train, test in patient_splits(labels, np.arange(len(x)), folds, 0):
        weights = method.fit(TrainingSet([samples[i] for i in train], labels[train], train), context)
        predict = method.predictor(weights, context)
        predictions = [predict(samples[row]) for row in test]
        probabilities = [getattr(prediction, "probability", prediction) for prediction in predictions]
        aucs.append(roc_auc_score(labels[test], probabilities))
    return np.mean(aucs)


@pytest.mark.parametrize("name", RADIOMICS)
def test_a_thousand_features_of_noise_stay_at_chance(name):
    # Selecting before the split would score about 0.9 here; the mean's standard error is 0.035.
    labels = np.arange(60) % 2
    aucs = [cross_validate(name, np.random.default_rng(seed).normal(size=(60, 1000)), labels) for seed in range(6)]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.09)


@pytest.mark.parametrize("name", RADIOMICS)
def test_a_signal_is_found_among_gaps_and_constants(name):
    rng = np.random.default_rng(0)
    labels = (np.arange(90) % 3 == 0).astype(int)
    x = rng.normal(size=(90, 40))
    x[:, :5] += 1.5 * labels[:, None]
    x[rng.random(x.shape) < 0.03] = np.nan
    x[:, -3:] = [7.0, np.nan, np.inf]
    assert cross_validate(name, x * np.logspace(-3, 6, 40), labels) > 0.85


@pytest.mark.parametrize("name", RADIOMICS)
def test_the_smallest_cohort_that_the_harness_accepts_gets_predictions(name):
    labels = np.arange(8) % 2
    x = np.random.default_rng(0).normal(size=(8, 12)) + 20 * labels[:, None]
    assert cross_validate(name, x, labels, folds=2) == 1


def test_the_scaler_counts_what_it_imputes_and_drops_and_refuses_a_missing_column():
    context = Context({})
    samples = [{"a": 1.0, "same": 3.0, "sex=f": 1.0}, {"a": np.nan, "same": 3.0}, {"a": 5.0, "same": 3.0}]
    scaler, x = Scaler.fit(samples, context)
    assert context.records == {"features_dropped": 1, "values_imputed": 1}
    assert x[:, 0] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])
    assert scaler({"sex=unseen": 1.0, "a": 5.0}) == pytest.approx(x[2])
    with pytest.raises(ValueError, match="lacks 'a'"):
        scaler({"sex=f": 1.0})


def test_ranks_keep_a_few_quantiles_and_no_extreme_value():
    values = np.random.default_rng(0).lognormal(3, 2, 200)
    deciles = fit_deciles([{"afp": value, "sex=f": 1.0} for value in values])
    assert list(deciles) == ["afp"]
    assert len(deciles["afp"][0]) == 11 and max(deciles["afp"][0]) < values.max()
    assert to_ranks({"afp": np.median(values), "sex=f": 1.0}, deciles) == pytest.approx({"afp": 0.5, "sex=f": 1})


def test_screening_is_spearmans_test():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 100)).round(1)
    labels = np.arange(40) % 2
    p = np.array([spearmanr(column, labels).pvalue for column in x.T])
    assert screen(x, labels, 0.05, 3).tolist() == np.flatnonzero(p < 0.05).tolist()
    assert screen(x, labels, 1e-9, 3).tolist() == sorted(np.argsort(p)[:3])


def test_the_bootstrap_takes_whole_patients():
    patients = np.repeat(np.arange(20), 2)
    counts = bootstrap_patients(patients, np.random.default_rng(0))
    assert counts[::2].tolist() == counts[1::2].tolist()
    assert counts.sum() == 40 and 0 in counts


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("features", "widths"), [(47, [20, 50, 33]), (1, [21])])
@pytest.mark.parametrize(("steps", "tolerance"), [(200, 1e-9), (1000, 1e-3)])  # Adam amplifies rounding.
def test_a_bagged_network_is_scikit_learns(features, widths, steps, tolerance):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 60, features))
    labels = rng.integers(2, size=60)
    draws = bootstrap_patients(np.arange(60), rng)
    plain = MLPRegressor(
        hidden_layer_sizes=widths, batch_size=60, max_iter=steps, n_iter_no_change=steps, shuffle=False, random_state=7
    ).fit(x.repeat(draws, 0), labels.repeat(draws))
    ours = train_network(x, labels, draws, widths, 7, steps, 0.001)
    assert network_output(ours, new) == pytest.approx(plain.predict(new), abs=tolerance)


def test_the_saved_forest_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 60, 5))
    forest = RandomForestClassifier(20, random_state=0).fit(x, rng.integers(2, size=60))
    weights = forest_weights(forest)
    assert [forest_probability(weights, row) for row in new] == pytest.approx(forest.predict_proba(new)[:, 1])


def predictor_and_records(name, samples, **changes):
    method, context = method_and_context(name, **changes)
    rows = np.arange(len(samples))
    weights = method.fit(TrainingSet(samples, rows % 2, rows), context)
    return method.predictor(weights, context), context.records


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("change", [{"clip_sd": 0}, {"learning_rate": 1e100}], ids=str)
def test_a_diverged_network_casts_no_vote(change):
    predict, _ = predictor_and_records("bagged_ann", [{"a": float(i)} for i in range(20)], **change)
    with pytest.raises(ValueError, match="not finite"):
        predict({"a": 1.0})


def test_nan_takes_no_branch_of_the_forest():
    forest = RandomForestClassifier(2, random_state=0).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="NaN"):
        forest_probability(forest_weights(forest), np.array([np.nan]))


@pytest.mark.parametrize("signal", ["spread", "sparse", "not linear"])
def test_fusion_finds_each_kind_of_signal_under_long_tails(signal):
    labels = np.arange(120) % 2
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 10 if signal == "not linear" else 300))
    if signal == "not linear":
        x[:, :3] *= 0.3 + 2 * labels[:, None]
    else:
        x += np.outer(labels, np.full(300, 0.25) if signal == "spread" else 2 * np.eye(300)[0])
    assert cross_validate("peritumoral_fusion", np.exp(2 * x), labels) > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_the_lasso_that_stops_early_selects_what_the_whole_path_does(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(60) % 2
    x = rng.normal(size=(60, 30 * (seed + 1)))
    x[:, :3] += 1.2 * labels[:, None]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    method, context = method_and_context("lasso_spectral_rf", alphas=40, lasso_iterations=2000)
    splits = patient_splits(labels, np.arange(60), context.settings["lasso_folds"], 0)
    with warnings.catch_warnings(action="ignore"):
        whole = LassoCV(alphas=np.logspace(-12, 1, 40, base=2), cv=splits, max_iter=2000).fit(x, labels)
    selected = method.select_by_lasso(x, TrainingSet([], labels, np.arange(60)), context)
    assert selected.tolist() == np.flatnonzero(whole.coef_).tolist()


def test_fusion_counts_what_it_imputed_in_all_blocks():
    samples = [{"clinical/a": row, "radiomics/b": row, "radiomics/c": 1.0} for row in range(20)]
    for sample in samples[:3]:
        sample["clinical/a"] = np.nan
    for sample in samples[:4]:
        sample["radiomics/b"] = np.nan
    _, records = predictor_and_records("peritumoral_fusion", samples)
    assert (records["values_imputed"], records["features_dropped"]) == (7, 1)


def test_the_embedding_is_scikit_learns_and_places_a_patient_among_their_like():
    rng = np.random.default_rng(0)
    x, new = (rng.normal(size=(n, 4)) * [5, 2, 1, 1] for n in (120, 40))
    weights, coordinates = fit_embedding(x, 10, 10)
    assert coordinates == pytest.approx(
        SpectralEmbedding(10, n_neighbors=10, random_state=0).fit_transform(x), abs=1e-6
    )
    embedded = np.array([embed_row(weights, row) for row in new])
    nearest = coordinates[np.linalg.norm(new[:, None] - x, axis=2).argmin(axis=1)]
    assert np.corrcoef(embedded[:, 0], nearest[:, 0])[0, 1] > 0.98
    assert embedded[:, 0].std() == pytest.approx(nearest[:, 0].std(), rel=0.1)


@pytest.mark.parametrize(
    ("published", "available", "used", "note"),
    [
        ("ct_arterial ct_portal", "ct_portal ct_arterial mr_t1", "ct_arterial ct_portal", None),
        ("ct_arterial ct_portal", "ct_portal mr_arterial", "ct_portal", "without ct_arterial"),
        ("ct_arterial ct_portal", "mr_adc mr_portal", "mr_portal", "mr_portal for ct_portal, without ct_arterial"),
        ("mr_t1", "ct_arterial ct_plain", "ct_plain", "ct_plain for mr_t1"),
        ("mr_t1", "pet ct", "ct", "ct for mr_t1"),
        ("ct_arterial ct_portal", "ct", "ct", "ct for ct_arterial, without ct_portal"),
        ("", "pet ct", "pet ct", None),
    ],
)
def test_an_entry_adapts_to_the_cohorts_images(published, available, used, note):
    assert choose_images(published.split(), available.split()) == (used.split(), note)


def test_what_runs_on_a_table_of_features():
    benchmark = Benchmark(name="x", table="x", patient="id", features=["*"])
    ran = []
    for entry in select_entries([], everything=True):
        try:
            assert choose_inputs(entry.base_manifest, benchmark).adaptation.startswith("the table's own features")
            ran.append(entry.name)
        except CannotRun:
            continue
    assert ran == sorted(RADIOMICS)


def test_a_rad_score_of_noise_does_not_drown_a_clinical_value(monkeypatch):
    monkeypatch.setattr("zoo.common.rad_score._chosen_step", lambda deviance, patient_count: 1)
    method, context = method_and_context("combined_logistic", penalties=[0.3, 0.3, 1])
    rng = np.random.default_rng(0)
    labels = np.arange(150) % 2
    samples = [{"afp": rng.normal(label), **{f"f{i}": rng.normal() for i in range(300)}} for label in labels]
    train = TrainingSet(samples, labels, np.arange(150), is_feature=lambda name: name != "afp")
    coefficients = {term["column"]: term["coefficient"] for term in method.fit(train, context)["formula"]["terms"]}
    assert 0 <= coefficients.get("rad-score", 0) < 0.6 < coefficients["afp"]


def test_zot_svc_leaves_out_a_nearly_constant_column_that_its_scaler_would_blow_up():
    method, context = method_and_context("zot_svc")
    x = np.random.default_rng(0).normal(size=(40, 2)) * [1, 1e-3]
    x[:3, 1] = 1
    scaler, scaled = method.scale([{"ordinary": a, "two grey levels": b} for a, b in x], context)
    assert (scaler.names, context.records["features_with_outliers"]) == (["ordinary"], 1)
    assert np.percentile(scaled, 75) - np.percentile(scaled, 25) == pytest.approx(1)


def test_rounding_selects_no_copy_of_a_feature():
    labels = np.arange(40) % 2
    context = Context(select_entries(["lasso_spectral_rf"])[0].manifest("quick").settings)
    for seed in range(20):
        feature = np.random.default_rng(seed).normal(size=40) + 2 * labels
        x = np.transpose([(copy - copy.mean()) / copy.std() for copy in (feature, 7 * feature, feature / 3)])
        assert select_by_lasso(x, TrainingSet([], labels, np.arange(40)), context).tolist() == [0]
