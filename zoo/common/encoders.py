"""A frozen pretrained network from timm, as a source of features. It needs SimpleITK, so import it inside `prepare`."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from harness.contract import Case, Context
from zoo.common.crops import tumour_slices


def frozen_encoder(architecture: str, file: Path, **options: Any) -> torch.nn.Module:
    """Builds timm's network of that name without its classifier, with the weights in a file of `context.pretrained`.

    `options` go to `timm.create_model`, such as `img_size` for a transformer. A job builds each encoder only once.
    """
    return _cached_encoder(architecture, file.resolve(), **options)


@cache
def _cached_encoder(architecture: str, file: Path, /, **options: Any) -> torch.nn.Module:
    weights_source = {"file": str(file), "custom_load": False}
    encoder = timm.create_model(
        architecture, pretrained=True, pretrained_cfg_overlay=weights_source, num_classes=0, **options
    )
    return encoder.eval()


@torch.inference_mode()
def embed_slices(encoder: torch.nn.Module, case: Case, context: Context) -> dict[str, np.ndarray]:
    """Returns, under each image's name, the mean embedding of its slices through the tumour.

    The slices are those of `crops.tumour_slices`, whose settings it reads. Each fills all three colour channels.
    """
    crops = tumour_slices(case, context.settings)
    slices = torch.from_numpy(np.stack([crops[name] for name in case.images])).float()  # (image, slice, y, x)
    rgb_batch = slices.flatten(0, 1)[:, None].expand(-1, 3, -1, -1)
    embeddings = encoder(rgb_batch).unflatten(0, slices.shape[:2])  # (image, slice, feature)
    return dict(zip(case.images, embeddings.mean(dim=1).numpy(), strict=True))
