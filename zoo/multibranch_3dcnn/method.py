"""Trains a shallow 3D branch for each image from scratch, on a box around the tumour."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import fit_network, image_names, probability_of
from zoo.common.networks import from_weights, to_weights
from zoo.common.training import seed_torch

from .network import build_network


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import whole_lesion  # Only this step needs SimpleITK.

    return whole_lesion(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    images = image_names(train.samples[0])
    seed_torch(context)
    model = build_network(len(images), context.settings)
    fit_network(model, images, train, context, context.settings["batch_size"])
    return {"images": images, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    images = weights["images"]
    model = from_weights(build_network(len(images), context.settings), weights, context)
    return probability_of(model, images, context)
