"""Logistic regression on the logarithm of the tumour's size."""

import numpy as np
from scipy.special import expit

from harness.contract import Case, Context, Prediction, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_logistic
from zoo.common.size import log_size


def prepare(case: Case, context: Context) -> Sample:
    return log_size(case)


def fit(train: TrainingSet, context: Context) -> Weights:
    sizes = np.array([list(sample.values()) for sample in train.samples])
    centre = float(np.nanmean(sizes))
    model = fit_logistic(np.nan_to_num(sizes - centre), train.labels, context.settings["c"])
    return {"centre": centre, "slope": float(model.coef_[0, 0]), "intercept": float(model.intercept_[0])}


def predictor(weights: Weights, context: Context) -> Predictor:
    def predict(sample: Sample) -> Prediction:
        (size,) = sample.values()
        risk = expit(weights["slope"] * np.nan_to_num(size - weights["centre"]) + weights["intercept"])
        return Prediction(float(risk), flags=["no size, so the average was used"] if np.isnan(size) else [])

    return predict
