"""Frozen DINOv2-small on slices of the tumour, and a linear probe whose penalty `[search]` chooses."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_linear, linear_predictor

ARCHITECTURE = "vit_small_patch14_dinov2"
PATCH_SIZE = 14


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.encoders import embed_slices, frozen_encoder  # Only this step needs torch.

    size = context.settings["size"]
    if size % PATCH_SIZE != 0:
        raise ValueError(f"size is {size}, but must be a multiple of the patch size, {PATCH_SIZE}")
    encoder = frozen_encoder(ARCHITECTURE, context.pretrained["dinov2"], img_size=size)
    return embed_slices(encoder, case, context)


def fit(train: TrainingSet, context: Context) -> Weights:
    return fit_linear(train.samples, train.labels, context.settings["c"])


def predictor(weights: Weights, context: Context) -> Predictor:
    return linear_predictor(weights)
