"""Multiple instance learning: a tumour is a bag of slices, each seen on several MR sequences."""

from collections.abc import Sequence

import numpy as np
import torch

from harness.contract import Case, Context, Prediction, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import fit_network, image_names, stack
from zoo.common.networks import from_weights, to_weights
from zoo.common.training import seed_torch

from .network import BagOutput, DualStreamMIL

LESIONS_FOR_MEAN_WEIGHTS = 100
"""The recorded modality weights are the mean over at most this many training lesions."""


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import tumour_slices  # Only this step needs SimpleITK.

    return tumour_slices(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    images = image_names(train.samples[0])
    seed_torch(context)
    model = DualStreamMIL(len(images), context.settings)
    # Bags differ in their number of slices, so each step takes only one.
    fit_network(model, images, train, context, batch_size=1)
    context.record("modality_weights", _mean_modality_weights(model, images, train, context))
    return {"images": images, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    images = weights["images"]
    model = from_weights(DualStreamMIL(len(images), context.settings), weights, context)

    def predict(sample: Sample) -> Prediction:
        output = _score_sample(model, sample, images, context)
        critical_slice = int(output.critical_slice)
        explanation = {
            "modality_weights": _rounded_by_image(images, output.modality_weights.tolist()),
            "critical_slice": critical_slice,
            "critical_slice_z_mm": round(float(sample["z_mm"][critical_slice]), 2),
            "slices": len(sample["z_mm"]),
        }
        probability = output.logit.double().sigmoid().item()
        return Prediction(probability, explanation=explanation)

    return predict


def _mean_modality_weights(
    model: DualStreamMIL, images: Sequence[str], train: TrainingSet, context: Context
) -> dict[str, float]:
    """Says how much attention the trained model gives to each image, on average."""
    weights_by_lesion = []
    for row in range(min(len(train.samples), LESIONS_FOR_MEAN_WEIGHTS)):
        output = _score_sample(model, train.samples[row], images, context)
        weights_by_lesion.append(output.modality_weights.tolist())
    return _rounded_by_image(images, np.mean(weights_by_lesion, axis=0).tolist())


@torch.no_grad()
def _score_sample(model: DualStreamMIL, sample: Sample, images: Sequence[str], context: Context) -> BagOutput:
    (bag,) = stack([sample], images, context)
    return model.score_bag(bag)


def _rounded_by_image(images: Sequence[str], modality_weights: Sequence[float]) -> dict[str, float]:
    return {image: round(weight, 4) for image, weight in zip(images, modality_weights, strict=True)}
