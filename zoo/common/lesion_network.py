"""Fitting and applying a network that classifies the crops of `zoo.common.crops`."""

import sys
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness.contract import Context, Predictor, Sample, TrainingSet
from zoo.common import augment, training
from zoo.common.device import Resident, send
from zoo.common.splits import patient_splits


class LesionNetwork(nn.Module):
    """`forward` maps crops shaped (lesion, image, z, y, x) to one logit a lesion."""

    half_on_cpu = False
    """See `training.train`."""

    def loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        """Binary cross-entropy of one batch. Override it to train with another loss."""
        return F.binary_cross_entropy_with_logits(self(crops), labels)

    def augment(self, crops: Tensor, generator: torch.Generator) -> Tensor:
        """Each of two flips and a turn of up to 90°, with probability one half."""
        flipped = augment.flip(crops, generator)
        return augment.rotate(flipped, generator, degrees=90, padding="border", probability=0.5)


def image_names(sample: Sample) -> list[str]:
    """The names of the sample's crops, which are its 3D arrays."""
    return [name for name, value in sample.items() if np.ndim(value) == 3]


def stack(samples: Sequence[Sample], names: Sequence[str], context: Context) -> Tensor:
    """The samples as one batch, with images in the order of `names`, which the network was trained on."""
    return _stacked(samples, names).to(context.device, torch.float32)


def _stacked(samples: Sequence[Sample], names: Sequence[str]) -> Tensor:
    lesions = []
    for sample in samples:
        found = image_names(sample)
        if len(found) != len(names):
            raise ValueError(
                f"The network was trained on {', '.join(names)}, but this lesion has {', '.join(found)}. "
                "Give it as many images, or train it again on these."
            )
        # Another cohort may stand in other images: those fill the free branches in order.
        stand_ins = (name for name in found if name not in names)
        lesions.append([sample[name if name in found else next(stand_ins)] for name in names])
    return torch.from_numpy(np.array(lesions))


def fit_network(
    model: LesionNetwork, names: Sequence[str], train: TrainingSet, context: Context, batch_size: int
) -> None:
    """Train with Adam, by the settings `learning_rate`, `weight_decay`, `epochs`, `max_steps` and `augment`.

    With `anneal`, the learning rate falls along a cosine. With `validation_one_in = 5`, one training patient in five
    is set aside, and the epoch with the lowest loss on them is kept.
    """
    settings = context.settings
    model.to(context.device)
    lesions = Resident(lambda index: _stacked([train.samples[index]], names)[0], context.device)

    fitted, set_aside = np.arange(len(train.labels)), None
    if settings.get("validation_one_in"):
        fitted, set_aside = patient_splits(train.labels, train.patients, settings["validation_one_in"], context.seed)[0]

    def labels(rows: np.ndarray) -> Tensor:
        return send(torch.tensor(train.labels[rows]).float(), context.device)

    def loss(batch: np.ndarray, generator: torch.Generator) -> Tensor:
        crops = lesions.batch(fitted[batch])
        return model.loss(model.augment(crops, generator) if settings["augment"] else crops, labels(fitted[batch]))

    def mean_loss(rows: np.ndarray) -> float:
        batches = np.split(rows, range(batch_size, len(rows), batch_size))
        return sum(model.loss(lesions.batch(own), labels(own)).item() * len(own) for own in batches) / len(rows)

    optimiser = torch.optim.Adam(
        model.parameters(), settings["learning_rate"], weight_decay=settings["weight_decay"], fused=True
    )
    reached = training.train(
        model,
        optimiser,
        loss,
        context,
        items=len(fitted),
        batch_size=batch_size,
        epochs=settings["epochs"],
        steps=settings["max_steps"],
        schedule=training.cosine if settings.get("anneal") else None,
        stopping=None if set_aside is None else training.EarlyStopping(lambda: mean_loss(set_aside), sys.maxsize),
        half_on_cpu=model.half_on_cpu,
    )
    context.record("steps", reached.step)


def probability_of(model: LesionNetwork, names: Sequence[str], context: Context) -> Predictor:
    """A predictor that gives the model's probability for one sample."""
    # In double precision, so that confident predictions keep their order.
    return lambda sample: model(stack([sample], names, context)).double().sigmoid().item()
