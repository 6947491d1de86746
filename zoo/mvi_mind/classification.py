"""Stage 2: the probability of MVI from each segmented slice."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness.contract import Context, TrainingSet
from zoo.common import augment, training
from zoo.common.device import Resident, send
from zoo.common.networks import read_pretrained
from zoo.common.splits import in_batches, patient_splits

from .networks import build_classifier, load_backbone, three_channels
from .slices import SliceFile


def train_classifier(
    regions: SliceFile, train: TrainingSet, context: Context, progress_span: tuple[float, float]
) -> nn.Module:
    """Trains on the segmented slices, each with its scan's label, until the loss on set-aside patients stops falling.

    `progress_span` is the part of the whole fit's progress that this stage reports, such as (0.8, 1).
    """
    settings = context.settings
    batch_size = settings["classifier_batch"]
    model = _initial_classifier(context)
    labels = np.asarray(train.labels, np.int64)[regions.scan_of_row]
    training_rows, validation_rows = _split_by_patient(regions, train, context)
    cached_regions = Resident(regions.read, context.device)

    def slice_losses(images: Tensor, rows: np.ndarray) -> Tensor:
        targets = send(torch.from_numpy(labels[rows]), context.device)
        return F.cross_entropy(model(three_channels(images)), targets, reduction="none")

    def batch_loss(batch: np.ndarray, generator: torch.Generator) -> Tensor:
        rows = training_rows[batch]
        images = augment.flip(cached_regions.batch(rows), generator, axes=(-1,))
        images = augment.rotate(images, generator, settings["classifier_rotation_degrees"])
        images = augment.blur(images, generator, settings["blur_sigma"])
        return slice_losses(images, rows).mean()

    def validation_loss() -> float:
        batches = in_batches(validation_rows, batch_size)
        losses = torch.cat([slice_losses(cached_regions.batch(rows), rows) for rows in batches])
        return float(np.average(losses.cpu().numpy(), weights=training.balanced(labels[validation_rows])))

    optimiser = torch.optim.Adam(
        model.parameters(),
        lr=settings["classifier_learning_rate"],
        weight_decay=settings["classifier_weight_decay"],
        fused=True,
    )
    position = training.train(
        model,
        optimiser,
        batch_loss,
        context,
        items=len(training_rows),
        batch_size=batch_size,
        steps=settings["classifier_steps"],
        weights=training.balanced(labels[training_rows]),
        stopping=training.EarlyStopping(validation_loss, settings["patience"], settings["validate_every"]),
        stage="classifier",
        share=progress_span,
    )
    summary = {"steps": position.step, "best_step": position.best_step, "validation_loss": position.best_loss}
    context.record("classifier", summary)
    return model


@torch.no_grad()
def slice_probabilities(model: nn.Module, regions: Tensor, context: Context) -> Tensor:
    """Returns the probability of MVI for each segmented slice. `regions` is (slice, y, x), on the context's device."""
    batches = regions[:, None].split(context.settings["classifier_batch"])
    logits = torch.cat([model(three_channels(batch)) for batch in batches]).cpu()
    # In single precision, confident patients would tie at exactly 1.
    return logits.double().softmax(dim=1)[:, 1]


def _initial_classifier(context: Context) -> nn.Module:
    training.seed_torch(context, "classifier")
    model = build_classifier(context.settings)
    if context.settings["classifier_pretrained"]:
        load_backbone(model, read_pretrained(context, "classifier"))
    return model.to(context.device)


def _split_by_patient(regions: SliceFile, train: TrainingSet, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of `regions` to train on, and those to validate on."""
    splits = patient_splits(train.labels, train.patients, context.settings["validation_one_in"], context.seed)
    training_scans, validation_scans = splits[0]
    training_rows = np.flatnonzero(np.isin(regions.scan_of_row, training_scans))
    validation_rows = np.flatnonzero(np.isin(regions.scan_of_row, validation_scans))
    return training_rows, validation_rows
