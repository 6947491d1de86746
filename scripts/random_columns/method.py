import numpy as np

from harness.contract import Context, Predictor, TrainingSet, Weights
from zoo.common.tabular import Scaler


def fit(train: TrainingSet, context: Context) -> Weights:
    scaler, x = Scaler.fit(train.samples)
    columns = np.random.default_rng(context.settings["draw"]).choice(x.shape[1], 3, replace=False)
    direction = x[train.labels == 1].mean(axis=0) - x[train.labels == 0].mean(axis=0)
    return scaler.select(columns).weights() | {"direction": direction[columns]}


def predictor(weights: Weights, context: Context) -> Predictor:
    scaler = Scaler.load(weights)
    return lambda sample: float(1 / (1 + np.exp(-scaler(sample) @ weights["direction"])))
