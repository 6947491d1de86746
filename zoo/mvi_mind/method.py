"""MVI-Mind: a segmenter finds the tumour in a raw volume, and a classifier gives a probability for each slice of it."""

from tempfile import TemporaryFile

import numpy as np
import torch

from harness.contract import Case, Context, Prediction, Predictor, Sample, TrainingSet, Weights, modality
from zoo.common.networks import from_weights, to_weights

from .classification import slice_probabilities, train_classifier
from .networks import build_classifier, build_segmenter
from .segmentation import FOREGROUND_THRESHOLD, Segmenter, store_segmented_regions, train_segmenter
from .slices import Intensity, SliceFile, resize, store_training_slices

SEGMENTER_SHARE = 0.8
"""Roughly the share of a fit's time that the segmenter takes. It serves only to report progress."""


def prepare(case: Case, context: Context) -> Sample:
    """Scales each whole image to 0–1, on its own grid. The first is named `volume`, and the others keep their names."""
    import SimpleITK as sitk  # Only this step needs SimpleITK.

    sample: dict[str, np.ndarray] = {}
    for index, name in enumerate(case.images):
        volume = sitk.GetArrayFromImage(case.images[name]).astype(np.float32)
        window = context.settings["window_hu"] if modality(name) == "ct" else None
        low, high = window or _percentile_window(volume)
        key = "volume" if index == 0 else name
        sample[key] = _scale_to_window(volume, low, high)
    if case.mask_slices:
        sample["slices"] = np.array(case.mask_slices)
    return sample


def fit(train: TrainingSet, context: Context) -> Weights:
    settings = context.settings
    size = settings["size"]
    in_half_precision = settings["segment_in_half_precision"]
    torch.set_num_threads(context.threads)
    scratch_folder = context.checkpoint_dir
    if scratch_folder:
        scratch_folder.mkdir(parents=True, exist_ok=True)

    with TemporaryFile(dir=scratch_folder) as slice_file, TemporaryFile(dir=scratch_folder) as region_file:
        slices = SliceFile(slice_file, (2, size, size))  # The two channels are the image and its mask.
        intensity = store_training_slices(train, slices, size, settings["training_slices"])
        network = train_segmenter(slices, intensity, context, progress_span=(0, SEGMENTER_SHARE))

        # As in the paper, the classifier learns from what the segmenter finds in every patient, with or without a mask.
        segmenter = Segmenter(network, intensity, size, context.device, in_half_precision)
        regions = SliceFile(region_file, (1, size, size))
        store_segmented_regions(segmenter, train, regions, settings["training_slices"])
        classifier = train_classifier(regions, train, context, progress_span=(SEGMENTER_SHARE, 1))

    context.record("slices", {"segmenter": len(slices), "classifier": len(regions)})
    return {
        "intensity": [intensity.mean, intensity.sd],
        "half_precision": in_half_precision,
        **to_weights(network, "segmenter."),
        **to_weights(classifier, "classifier."),
    }


def predictor(weights: Weights, context: Context) -> Predictor:
    segmenter = Segmenter(
        network=from_weights(build_segmenter(context.settings), weights, context, "segmenter."),
        intensity=Intensity(*weights["intensity"]),
        size=context.settings["size"],
        device=context.device,
        in_half_precision=weights.get("half_precision", False),
    )
    classifier = from_weights(build_classifier(context.settings), weights, context, "classifier.")

    def predict(sample: Sample) -> Prediction:
        """Segments the scan, and gives the highest probability of any segmented slice."""
        segmented = segmenter.segment(sample)
        probability, deciding_region = slice_probabilities(classifier, segmented.regions, context).max(dim=0)
        mask = resize(segmented.foreground, sample["volume"].shape[1:]) > FOREGROUND_THRESHOLD
        has_foreground = segmented.foreground.max() > FOREGROUND_THRESHOLD
        return Prediction(
            probability.item(),
            mask=mask.cpu().numpy(),
            explanation={
                "deciding_slice": segmented.slice_indices[deciding_region],
                "slices_classified": len(segmented.slice_indices),
            },
            flags=() if has_foreground else ("nothing segmented",),
        )

    return predict


def _percentile_window(volume: np.ndarray) -> tuple[float, float]:
    """Chooses the low and the high end of the window for an image that has no fixed unit, such as MR."""
    finite_values = volume[np.isfinite(volume)]
    low, high = np.percentile(finite_values, [0.5, 99.5])
    if high == low:  # The image is almost empty, as with one hot spot on PET.
        high = finite_values.max()
    return low, high


def _scale_to_window(volume: np.ndarray, low: float, high: float) -> np.ndarray:
    """Maps `low` to 0 and `high` to 1, and clips what lies outside. NaN becomes 0."""
    clipped = np.nan_to_num(volume, copy=False, nan=low).clip(low, high)
    width = (high - low) or 1
    return ((clipped - low) / width).astype(np.float16)
