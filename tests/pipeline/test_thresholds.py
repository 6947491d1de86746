"""The threshold of a saved model, through `run`, `train` and `predict`."""

import numpy as np
import pytest
from scipy.special import ndtri

import harness
from harness.bundles.card import model_card
from harness.commands.predict import predict
from harness.report import leaderboard
from harness.results.schema import Results
from tests.helpers import evaluate, read_rows, request, train, write_benchmark, write_entry

# As a tuned penalty does, the size of the training set changes the scale of the probabilities.
SHRINKS_WITH_MORE_PATIENTS = """
import math

def fit(train, context):
    return {"slope": 0.001 if len(train.labels) == 120 else 1.0, "intercept": len(train.labels) / 100 - 2}

def predictor(weights, context):
    return lambda sample: 1 / (1 + math.exp(-weights["intercept"] - weights["slope"] * sample["x"]))
"""
CONSTANT = """
def fit(train, context):
    return {"prevalence": float(train.labels.mean())}

def predictor(weights, context):
    return lambda sample: weights["prevalence"]
"""
CONSTANT_IN_THE_FOLDS = """
def fit(train, context):
    return {"slope": 0.01 if len(train.labels) == 31 else 0.0}

def predictor(weights, context):
    return lambda sample: 0.4 + weights["slope"] * sample["x"]
"""
KEYS = 'clinical = ["x"]\nfolds = 2\nsite = "site"'


def patients(number, site):
    """A third are positive. Each class's values are normal quantiles, so the sites do not differ by luck."""
    rows = []
    for label, size in ((0, number - number // 3), (1, number // 3)):
        values = 0.7 * label + ndtri((np.arange(size) + 0.5) / size)
        rows += [
            {"id": f"{site}{label}-{i}", "mvi": label, "site": site, "x": round(x, 5)} for i, x in enumerate(values)
        ]
    return rows


def test_the_bundle_and_the_external_model_call_the_share_behind_the_card():
    entry = write_entry("shrinks", SHRINKS_WITH_MORE_PATIENTS)
    rows = patients(120, "here") + patients(90, "there")
    benchmark = write_benchmark(".", rows, f'{KEYS}\nexternal_sites = ["there"]', repeats=2)
    results = harness.run(entry, benchmark=benchmark, backend="local", jobs=1)
    config = train(entry, benchmark, "bundle").config
    card = config.cross_validation
    (external,) = results["external"]["entries"]
    share = card.sensitivity / 3 + (1 - card.specificity) * 2 / 3
    assert (external["confusion"]["tp"] + external["confusion"]["fp"]) / 90 == pytest.approx(share, abs=0.05)
    assert config.threshold.value == pytest.approx(external["threshold"], abs=1e-9)


def test_a_constant_model_has_no_threshold_or_class_and_says_so(tmp_path):
    entry = write_entry("constant", CONSTANT)
    benchmark = write_benchmark(".", patients(31, "here"), KEYS)
    (row,) = Results.model_validate(harness.run(entry, benchmark=benchmark, backend="local", jobs=1)).scored_rows
    assert (row.auc, row.threshold, row.sensitivity, row.confusion) == (0.5, None, None, None)
    assert "no threshold" in leaderboard.notes(row)
    config = train(entry, benchmark, "bundle").config
    assert config.threshold is None
    assert "same probability" in model_card(config)
    new = request(write_benchmark("new", patients(12, "there"), KEYS), entry=entry)
    predict(new, tmp_path / "new.csv")
    first, *_ = read_rows("new.csv")
    assert "class" not in first
    assert "same probability" in first["note"]
    (validated,) = evaluate(new, "validation").entries
    assert (validated.threshold, validated.sensitivity) == (None, None)


def test_train_says_why_a_model_whose_folds_are_all_constant_has_no_threshold(messages):
    entry = write_entry("late", CONSTANT_IN_THE_FOLDS)
    config = train(entry, write_benchmark(".", patients(31, "here"), KEYS), "bundle").config
    assert (config.threshold, config.constant) == (None, False)
    assert "the model of every fold is constant" in " ".join(messages)
