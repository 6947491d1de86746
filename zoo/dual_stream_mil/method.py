"""A tumour is a bag of slices, each seen on several MR sequences."""

from collections.abc import Sequence

import numpy as np
import torch

from harness.contract import Case, Context, Prediction, Predictor, Sample, TrainingSet, Weights
from zoo.common.lesion_network import fit_network, image_names, stack
from zoo.common.networks import from_weights, to_weights
from zoo.common.training import seed_torch

from .network import DualStreamMIL, Reading

LESIONS_FOR_MEAN_WEIGHTS = 100


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.crops import tumour_slices

    return tumour_slices(case, context.settings)


def fit(train: TrainingSet, context: Context) -> Weights:
    names = image_names(train.samples[0])
    seed_torch(context)
    model = DualStreamMIL(len(names), context.settings)
    # Bags differ in their number of slices, so a step takes one.
    fit_network(model, names, train, context, batch_size=1)

    lesions = range(min(len(train.samples), LESIONS_FOR_MEAN_WEIGHTS))
    weights = [_read(model, train.samples[index], names, context).modality_weights.tolist() for index in lesions]
    context.record("modality_weights", _by_name(names, np.mean(weights, axis=0).tolist()))
    return {"images": names, **to_weights(model)}


def predictor(weights: Weights, context: Context) -> Predictor:
    names = weights["images"]
    model = from_weights(DualStreamMIL(len(names), context.settings), weights, context)

    def predict(sample: Sample) -> Prediction:
        reading = _read(model, sample, names, context)
        critical = int(reading.critical_slice)
        explanation = {
            "modality_weights": _by_name(names, reading.modality_weights.tolist()),
            "critical_slice": critical,
            "critical_slice_z_mm": round(float(sample["z_mm"][critical]), 2),
            "slices": len(sample["z_mm"]),
        }
        return Prediction(reading.logit.double().sigmoid().item(), explanation=explanation)

    return predict


@torch.no_grad()
def _read(model: DualStreamMIL, sample: Sample, names: Sequence[str], context: Context) -> Reading:
    return model.read(stack([sample], names, context)[0])


def _by_name(names: Sequence[str], weights: Sequence[float]) -> dict[str, float]:
    return {name: round(weight, 4) for name, weight in zip(names, weights, strict=True)}
