"""Train shallow 3D branches from scratch on a box around the tumour."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import fit_network, image_names, probability_of
from zoo.common.networks import from_weights, to_weights
from zoo.common.training import seed_torch

from .network import build


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import whole_lesion

    return whole_lesion(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    names = image_names(train.samples[0])
    seed_torch(context)
    model = build(len(names), context.settings)
    fit_network(model, names, train, context, context.settings["batch_size"])
    return {"images": names, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    names = weights["images"]
    return probability_of(from_weights(build(len(names), context.settings), weights, context), names, context)
