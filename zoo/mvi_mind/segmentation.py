"""Stage 1: find the tumour and its margin on each slice."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from harness.contract import Context, Sample, TrainingSet
from zoo.common import augment, training
from zoo.common.device import Resident, computing_in, half_precision, send
from zoo.common.networks import read_pretrained

from .networks import build_segmenter, load_encoder, three_channels
from .slices import Intensity, SliceFile, resize, slices_per_volume, thin_evenly

FOREGROUND_THRESHOLD = 0.5
"""This value divides foreground from background, in the network's probabilities and in an interpolated mask."""
PIXELS_AT_ONCE = {"cpu": 512 * 512, "cuda": 8 * 512 * 512}
"""For each device, the number of pixels in a batch when a trained network segments a scan."""


def train_segmenter(
    slices: SliceFile, intensity: Intensity, context: Context, progress_span: tuple[float, float]
) -> nn.Module:
    """Trains the segmentation network on slices whose two channels are an image and its mask."""
    settings = context.settings
    model = _initial_segmenter(context)
    cached_slices = Resident(slices.read, context.device)

    def batch_loss(rows: np.ndarray, generator: torch.Generator) -> Tensor:
        pairs = augment.flip(cached_slices.batch(rows), generator, axes=(-1,))
        pairs = augment.rotate(pairs, generator, settings["segmenter_rotation_degrees"], padding="border")
        images = augment.blur(pairs[:, :1], generator, settings["blur_sigma"])
        masks = pairs[:, 1] >= FOREGROUND_THRESHOLD
        logits = model(three_channels(intensity.standardise(images)))
        return _cross_entropy_and_dice(logits.float(), masks)

    optimiser = torch.optim.SGD(
        model.parameters(),
        lr=settings["segmenter_learning_rate"],
        momentum=settings["segmenter_momentum"],
        weight_decay=settings["segmenter_weight_decay"],
        # On a processor, an update that is not fused takes a third of a small step's time. On a GPU, a first step that
        # overflows is skipped, and the fused version then leaves its momentum uninitialised.
        fused=context.device == "cpu",
    )
    training.train(
        model,
        optimiser,
        batch_loss,
        context,
        items=len(slices),
        batch_size=settings["segmenter_batch"],
        steps=settings["segmenter_steps"],
        schedule=_polynomial_decay,
        stage="segmenter",
        share=progress_span,
    )
    return model


class SegmentedScan(NamedTuple):
    """What the segmenter found in one scan, at the network's size."""

    foreground: Tensor
    """Each pixel's probability of being in the tumour or its margin, on every slice of the scan."""
    slice_indices: list[int]
    """The slices that go to the classifier."""
    regions: Tensor
    """The images of those slices, set to 0 outside the segmentation."""


@dataclass(frozen=True)
class Segmenter:
    """Applies a trained segmentation network to whole scans."""

    network: nn.Module
    intensity: Intensity
    size: int
    """The side in pixels to which slices are resized."""
    device: str
    in_half_precision: bool

    @torch.no_grad()
    def segment(self, sample: Sample) -> SegmentedScan:
        """Segments every slice of the sample's volume or, if the sample lists its `slices`, only those."""
        volume = sample["volume"]
        searched_slices = np.asarray(sample.get("slices", range(len(volume))))
        batches = self._standardised_batches(volume[searched_slices])
        probabilities = self._foreground_probabilities(batches)
        chosen, regions = _segmented_regions(torch.cat(batches), probabilities)

        foreground = probabilities.new_zeros(len(volume), self.size, self.size)
        foreground[searched_slices] = probabilities
        return SegmentedScan(foreground, searched_slices[chosen.tolist()].tolist(), regions)

    def _standardised_batches(self, slices: np.ndarray) -> list[Tensor]:
        """Resizes and standardises the slices on the device, in batches that fit its memory."""
        batch_size = max(PIXELS_AT_ONCE[self.device] // self.size**2, 1)
        batches = []
        for batch in torch.from_numpy(slices).split(batch_size):
            resized = resize(send(batch, self.device), (self.size, self.size))
            batches.append(self.intensity.standardise(resized))
        return batches

    def _foreground_probabilities(self, batches: list[Tensor]) -> Tensor:
        precision = half_precision(self.device) if self.in_half_precision else None
        by_batch = []
        with computing_in(precision, self.device):
            for batch in batches:
                logits = self.network(three_channels(batch[:, None]))
                by_batch.append(logits.float().softmax(dim=1)[:, 1])
        probabilities = torch.cat(by_batch)
        if probabilities.isnan().any():  # Otherwise this would look like a scan with no lesion.
            raise training.TrainingError(
                "The segmenter's output is NaN. Lower segmenter_learning_rate in entry.toml, and train again."
            )
        return probabilities


def store_segmented_regions(segmenter: Segmenter, train: TrainingSet, regions: SliceFile, limit: int) -> None:
    """Segments every training scan, and appends its segmented slices to `regions`.

    It keeps about `limit` slices in total. A limit of 0 keeps them all.
    """
    quota = slices_per_volume(limit, len(train.samples))
    for scan, sample in enumerate(train.samples):
        scan_regions = segmenter.segment(sample).regions
        kept = thin_evenly(np.arange(len(scan_regions)), quota)
        regions.append(scan_regions[kept].cpu(), scan)


def _segmented_regions(images: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the indices of the slices with some foreground, and those slices set to 0 outside it.

    If nothing is segmented, it takes the slice that has the pixel with the highest probability. There it keeps the
    pixels with at least half of that probability.
    """
    slice_peaks = probabilities.amax(dim=(1, 2))
    indices = torch.nonzero(slice_peaks > FOREGROUND_THRESHOLD)[:, 0]
    if len(indices):
        masks = probabilities[indices] > FOREGROUND_THRESHOLD
    else:
        indices = slice_peaks.argmax()[None]
        masks = probabilities[indices] >= slice_peaks.max() / 2
    return indices, images[indices] * masks


def _initial_segmenter(context: Context) -> nn.Module:
    training.seed_torch(context, "segmenter")
    model = build_segmenter(context.settings)
    if context.settings["segmenter_pretrained"]:
        load_encoder(model, read_pretrained(context, "segmenter"))
    return model.to(context.device)


def _polynomial_decay(fraction_done: float) -> float:
    """A schedule for the learning rate, which falls almost linearly to zero."""
    return (1 - fraction_done) ** 0.9


def _cross_entropy_and_dice(logits: Tensor, masks: Tensor) -> Tensor:
    """Adds the batch's soft Dice loss to the cross-entropy. Without Dice, the background dominates a short fit."""
    foreground = logits.softmax(dim=1)[:, 1]
    overlap = (foreground * masks).sum()
    dice = (2 * overlap + 1) / (foreground.sum() + masks.sum() + 1)
    return F.cross_entropy(logits, masks.long()) + 1 - dice
