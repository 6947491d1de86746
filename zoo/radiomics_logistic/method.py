"""L2 logistic regression on the 107 original features of each image."""

from harness.contract import Context, Predictor, TrainingSet, Weights
from zoo.common.linear import fit_tuned_logistic, linear_predictor


def fit(train: TrainingSet, context: Context) -> Weights:
    return fit_tuned_logistic(train.samples, train, context)


def predictor(weights: Weights, context: Context) -> Predictor:
    return linear_predictor(weights)
