"""Trains and applies a network that classifies the crops of `zoo.common.crops`."""

import sys
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness.contract import Context, Predictor, Sample, TrainingSet
from zoo.common import augment, training
from zoo.common.device import Resident, send
from zoo.common.splits import in_batches, patient_splits

_CROP_DIMENSIONS = 3


class LesionNetwork(nn.Module):
    """A base class for networks whose `forward` maps crops shaped (lesion, image, z, y, x) to a logit per lesion."""

    half_on_cpu = False
    """Whether a processor may train this network in half precision. `training.train` says when that is safe."""

    def loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        """Returns the binary cross-entropy of one batch. Override it to train with another loss."""
        return F.binary_cross_entropy_with_logits(self(crops), labels)

    def augment(self, crops: Tensor, generator: torch.Generator) -> Tensor:
        """Applies two flips and a rotation of up to 90°, each with probability one half."""
        flipped = augment.flip(crops, generator)
        return augment.rotate(flipped, generator, degrees=90, padding="border", probability=0.5)


def image_names(sample: Sample) -> list[str]:
    """Returns the names of the sample's crops, which are its 3D arrays."""
    return [name for name, value in sample.items() if np.ndim(value) == _CROP_DIMENSIONS]


def stack(samples: Sequence[Sample], names: Sequence[str], context: Context) -> Tensor:
    """Stacks samples into one batch on the context's device. `names` are the images that the network was trained on."""
    crops = np.array([_crops_in_training_order(sample, names) for sample in samples])
    return torch.from_numpy(crops).to(context.device, torch.float32)


def _crops_in_training_order(sample: Sample, trained_names: Sequence[str]) -> list[np.ndarray]:
    """Gives the sample's crop for each of `trained_names`.

    Another cohort may have other images. These take the places of the missing names, in the sample's order.
    """
    sample_names = image_names(sample)
    if len(sample_names) != len(trained_names):
        raise ValueError(
            f"The network was trained on {', '.join(trained_names)}, but this lesion has {', '.join(sample_names)}. "
            "Give it as many images, or train it again on these."
        )
    substitutes = (name for name in sample_names if name not in trained_names)
    used_names = [name if name in sample_names else next(substitutes) for name in trained_names]
    return [sample[name] for name in used_names]


def fit_network(
    model: LesionNetwork, names: Sequence[str], train: TrainingSet, context: Context, batch_size: int
) -> None:
    """Trains with Adam, by the settings `learning_rate`, `weight_decay`, `epochs`, `max_steps` and `augment`.

    With the setting `anneal`, the learning rate falls along a cosine. With `validation_one_in = 5`, one training
    patient in five is set aside, and the epoch with the lowest loss on them is kept.
    """
    settings = context.settings
    model.to(context.device)
    lesions = _TrainingLesions(train, names, context.device)

    training_rows = np.arange(len(train.labels))
    keep_best_epoch = None
    if folds := settings.get("validation_one_in"):
        training_rows, validation_rows = patient_splits(train.labels, train.patients, folds, context.seed)[0]
        keep_best_epoch = training.EarlyStopping(
            validate=lambda: _mean_loss(model, lesions, validation_rows, batch_size), patience=sys.maxsize
        )

    def batch_loss(batch: np.ndarray, generator: torch.Generator) -> Tensor:
        rows = training_rows[batch]
        crops = lesions.crops(rows)
        if settings["augment"]:
            crops = model.augment(crops, generator)
        return model.loss(crops, lesions.labels(rows))

    optimiser = torch.optim.Adam(
        model.parameters(), settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )
    position = training.train(
        model,
        optimiser,
        batch_loss,
        context,
        items=len(training_rows),
        batch_size=batch_size,
        epochs=settings["epochs"],
        steps=settings["max_steps"],
        schedule=training.cosine if settings.get("anneal") else None,
        stopping=keep_best_epoch,
        half_on_cpu=model.half_on_cpu,
    )
    context.record("steps", position.step)


class _TrainingLesions:
    """Gives the crops and the labels of a training set's rows, as tensors on the device."""

    def __init__(self, train: TrainingSet, names: Sequence[str], device: str) -> None:
        self._train = train
        self._names = names
        self._device = device
        self._cache = Resident(self._read_crops, device)

    def crops(self, rows: np.ndarray) -> Tensor:
        return self._cache.batch(rows)

    def labels(self, rows: np.ndarray) -> Tensor:
        return send(torch.tensor(self._train.labels[rows]).float(), self._device)

    def _read_crops(self, row: int) -> Tensor:
        crops = _crops_in_training_order(self._train.samples[row], self._names)
        return torch.from_numpy(np.array(crops))


def _mean_loss(model: LesionNetwork, lesions: _TrainingLesions, rows: np.ndarray, batch_size: int) -> float:
    """Returns the model's mean loss on these rows, without augmentation."""
    total = sum(
        model.loss(lesions.crops(batch), lesions.labels(batch)).item() * len(batch)
        for batch in in_batches(rows, batch_size)
    )
    return total / len(rows)


def probability_of(model: LesionNetwork, names: Sequence[str], context: Context) -> Predictor:
    """Returns a predictor that gives the model's probability for one sample."""

    def predict(sample: Sample) -> float:
        logit = model(stack([sample], names, context))
        # In double precision, so that confident predictions keep their order.
        return logit.double().sigmoid().item()

    return predict
