"""A frozen pretrained encoder on slices of the tumour, and a logistic regression on its features."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_linear, linear_predictor


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.encoders import embed_slices, frozen_encoder  # Only this step needs torch.

    encoder = frozen_encoder(context.settings["architecture"], context.pretrained["encoder"])
    return embed_slices(encoder, case, context)


def fit(train: TrainingSet, context: Context) -> Weights:
    return fit_linear(train.samples, train.labels, context.settings["c"])


def predictor(weights: Weights, context: Context) -> Predictor:
    return linear_predictor(weights)
