"""A frozen ImageNet network's view of the tumour and of its rim."""

from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from harness.contract import Case, Context
from harness.imaging.geometry import box_around
from harness.imaging.regions import region_mask

# Later stages describe objects, and their cells are wider than a rim.
STAGES = (1, 2)


@torch.inference_mode()
def embed(case: Case, context: Context) -> dict[str, dict[str, float]]:
    """Feature maps of a few slices of each image, averaged over each region."""
    network = _network(context.pretrained["resnet18"])
    blocks: dict[str, dict[str, float]] = {"embedding_tumour": {}, "embedding_rim": {}}
    for name, image in case.images.items():
        pixels, *regions = _slices(image, case.masks[name], context).split(1, dim=1)
        maps = network(pixels.expand(-1, 3, -1, -1))
        for block, region in zip(blocks.values(), regions, strict=True):
            pooled = torch.cat([_mean_over(feature_map, region) for feature_map in maps])
            block |= {f"{name}_{channel}": value for channel, value in enumerate(pooled.tolist())}
    return blocks


@cache
def _network(pretrained: Path) -> torch.nn.Module:
    network = timm.create_model("resnet18", features_only=True, out_indices=STAGES)
    imagenet = load_file(pretrained)
    network.load_state_dict({name: imagenet[name] for name in network.state_dict()})
    return network.eval()


def _slices(image: sitk.Image, mask: sitk.Image, context: Context) -> torch.Tensor:
    """(slice, channel, y, x) through the tumour; the channels are the z-scored image, the tumour and the rim."""
    settings = context.settings
    box = box_around(mask, settings["margin_mm"])
    volumes = np.stack([sitk.GetArrayFromImage(v) for v in (image[box], mask[box], region_mask(mask[box], "rim"))], 1)
    # At even shares of the tumour's volume, which keeps away from its thin ends.
    filled = np.cumsum(volumes[:, 1].sum(axis=(1, 2)))
    chosen = np.searchsorted(filled, filled[-1] * (np.arange(settings["slices"]) + 0.5) / settings["slices"])
    slices = torch.from_numpy(volumes[chosen]).float()
    near = slices[:, 0][slices[:, 1] + slices[:, 2] > 0]
    slices[:, 0] = ((slices[:, 0] - near.mean()) / near.std(correction=0).clamp(min=1e-12)).clamp(-4, 4)
    return F.interpolate(slices, settings["size"], mode="bilinear", antialias=True)


def _mean_over(feature_map: torch.Tensor, region: torch.Tensor) -> torch.Tensor:
    """NaN for a region that misses every slice; `fit` imputes it."""
    share = F.adaptive_avg_pool2d(region, (feature_map.shape[2], feature_map.shape[3]))
    return (feature_map * share).sum(dim=(0, 2, 3)) / share.sum()
