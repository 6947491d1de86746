"""Logistic regression on the logarithm of the tumour's size. A missing size counts as the training mean."""

import numpy as np
from scipy.special import expit

from harness.contract import Case, Context, Prediction, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_logistic
from zoo.common.size import log_size


def prepare(case: Case, context: Context) -> Sample:
    """Gives one number, from the benchmark's `size` column or else from the mask."""
    return log_size(case)


def fit(train: TrainingSet, context: Context) -> Weights:
    sizes = np.array([list(sample.values()) for sample in train.samples])  # A matrix of one column.
    mean_size = float(np.nanmean(sizes))
    centred_sizes = np.nan_to_num(sizes - mean_size)
    model = fit_logistic(centred_sizes, train.labels, context.settings["c"])
    return {"centre": mean_size, "slope": float(model.coef_[0, 0]), "intercept": float(model.intercept_[0])}


def predictor(weights: Weights, context: Context) -> Predictor:
    def predict(sample: Sample) -> Prediction:
        (size,) = sample.values()
        centred_size = np.nan_to_num(size - weights["centre"])
        probability = expit(weights["slope"] * centred_size + weights["intercept"])
        flags = ["no size, so the average was used"] if np.isnan(size) else []
        return Prediction(float(probability), flags=flags)

    return predict
