import numpy as np


def prepare(case, context):
    return {"log_afp": np.log(case.clinical["afp"])}


def fit(train, context):
    x = np.array([sample["log_afp"] for sample in train.samples])
    return {"slope": float(x[train.labels == 1].mean() - x[train.labels == 0].mean()), "centre": float(x.mean())}


def predictor(weights, context):
    slope = weights["slope"] / context.settings["softness"]
    return lambda sample: 1 / (1 + np.exp(-slope * (sample["log_afp"] - weights["centre"])))
