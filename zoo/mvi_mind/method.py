"""MVI-Mind, from a raw volume to a segmentation and a probability."""

from tempfile import TemporaryFile

import numpy as np
import torch

from harness.contract import Case, Context, Prediction, Predictor, Sample, TrainingSet, Weights, modality
from zoo.common.networks import from_weights, to_weights

from .classification import slice_probabilities, train_classifier
from .networks import build_classifier, build_segmenter
from .segmentation import foreground_probability, segmented_regions, train_segmenter
from .slices import Intensity, SliceFile, resize, store_training_slices

SEGMENTER_SHARE = 0.8
"""Of a fit's time, roughly."""


def prepare(case: Case, context: Context) -> Sample:
    """The whole volume on its own grid, scaled to 0–1."""
    import SimpleITK as sitk  # only here: `fit` and `predictor` run without it

    name = next(iter(case.images))
    volume = sitk.GetArrayFromImage(case.images[name]).astype(np.float32)
    if modality(name) == "ct":
        low, high = context.settings["window_hu"]
    else:
        finite = volume[np.isfinite(volume)]
        low, high = np.percentile(finite, [0.5, 99.5])
        if high == low:  # an almost empty image, such as one hot spot on PET
            high = finite.max()
    volume = np.nan_to_num(volume, copy=False, nan=low).clip(low, high)
    return {"volume": ((volume - low) / (high - low or 1)).astype(np.float16)}


def fit(train: TrainingSet, context: Context) -> Weights:
    size, scratch = context.settings["size"], context.checkpoint_dir
    torch.set_num_threads(context.threads)
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=scratch) as slice_file, TemporaryFile(dir=scratch) as region_file:
        slices = SliceFile(slice_file, (2, size, size))
        intensity = store_training_slices(train, slices, size, context.settings["training_slices"])
        segmenter = train_segmenter(slices, intensity, context, (0, SEGMENTER_SHARE))

        # As in the paper, the classifier learns from the segmenter's regions, which are what it will meet.
        regions = SliceFile(region_file, (1, size, size))
        for scan in range(len(train.samples)):
            images = intensity.standardise(slices.read(np.flatnonzero(slices.scans == scan))[:, 0])
            _, found = segmented_regions(images, foreground_probability(segmenter, images, context.device))
            regions.append(found, scan)
        classifier = train_classifier(regions, train, context, (SEGMENTER_SHARE, 1))

    context.record("slices", {"segmenter": len(slices), "classifier": len(regions)})
    return {
        "intensity": [intensity.mean, intensity.spread],
        **to_weights(segmenter, "segmenter."),
        **to_weights(classifier, "classifier."),
    }


def predictor(weights: Weights, context: Context) -> Predictor:
    size = context.settings["size"]
    intensity = Intensity(*weights["intensity"])
    segmenter = from_weights(build_segmenter(context.settings), weights, context, "segmenter.")
    classifier = from_weights(build_classifier(context.settings), weights, context, "classifier.")

    def predict(sample: Sample) -> Prediction:
        volume = torch.tensor(sample["volume"])
        images = intensity.standardise(resize(volume, (size, size)))
        foreground = foreground_probability(segmenter, images, context.device)
        numbers, regions = segmented_regions(images, foreground)
        probability, deciding = slice_probabilities(classifier, regions, context).max(0)
        return Prediction(
            probability.item(),
            mask=(resize(foreground, volume.shape[1:]) > 0.5).numpy(),
            explanation={"deciding_slice": int(numbers[deciding]), "slices_classified": len(numbers)},
            flags=() if foreground.max() > 0.5 else ("nothing segmented",),
        )

    return predict
