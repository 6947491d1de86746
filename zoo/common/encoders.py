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
    """timm's network of that name without its classifier, with the weights in a file of `context.pretrained`.

    `options` go to `timm.create_model`, such as `img_size` for a transformer. A job builds it once.
    """
    return _built(architecture, file.resolve(), tuple(options.items()))


@cache
def _built(architecture: str, file: Path, options: tuple[tuple[str, Any], ...]) -> torch.nn.Module:
    source = {"file": str(file), "custom_load": False}
    return timm.create_model(architecture, True, pretrained_cfg_overlay=source, num_classes=0, **dict(options)).eval()


@torch.inference_mode()
def embed_slices(encoder: torch.nn.Module, case: Case, context: Context) -> dict[str, np.ndarray]:
    """By image, the mean embedding of the slices of `crops.tumour_slices`, whose settings it reads.

    Each z-scored slice fills all three colour channels.
    """
    crops = tumour_slices(case, context.settings)
    slices = torch.from_numpy(np.stack([crops[name] for name in case.images])).float()
    embeddings = encoder(slices.flatten(0, 1)[:, None].expand(-1, 3, -1, -1)).unflatten(0, slices.shape[:2])
    return dict(zip(case.images, embeddings.mean(dim=1).numpy(), strict=True))
