"""Frozen DINOv2-small on slices of the tumour, and a linear probe whose penalty `[search]` chooses."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_linear, linear_predictor

ARCHITECTURE, PATCH = "vit_small_patch14_dinov2", 14


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.encoders import embed_slices, frozen_encoder  # Only this step needs torch.

    if (size := context.settings["size"]) % PATCH:
        raise ValueError(f"size is {size}, but must be a multiple of the patch size, {PATCH}")
    return embed_slices(frozen_encoder(ARCHITECTURE, context.pretrained["dinov2"], img_size=size), case, context)


def fit(train: TrainingSet, context: Context) -> Weights:
    return fit_linear(train.samples, train.labels, context.settings["c"])


def predictor(weights: Weights, context: Context) -> Predictor:
    return linear_predictor(weights)
