"""Logistic regression on log volume."""

import numpy as np
from scipy.special import expit

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_logistic
from zoo.common.size import log_volume


def prepare(case: Case, context: Context) -> Sample:
    return {"log_volume": log_volume(case)}


def fit(train: TrainingSet, context: Context) -> Weights:
    sizes = np.array([[sample["log_volume"]] for sample in train.samples])
    centre = float(sizes.mean())
    model = fit_logistic(sizes - centre, train.labels, context.settings["c"])
    return {"centre": centre, "slope": float(model.coef_[0, 0]), "intercept": float(model.intercept_[0])}


def predictor(weights: Weights, context: Context) -> Predictor:
    return lambda sample: float(
        expit(weights["slope"] * (sample["log_volume"] - weights["centre"]) + weights["intercept"])
    )
