"""Features of the tumour and of its rim, from a frozen ImageNet network."""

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

STAGES = (1, 2)
"""The ResNet-18 stages that are used. Later ones describe objects, and a pixel of their maps is wider than a rim."""
CLIP_Z_SCORE = 4

# The channels of a stack of slices.
IMAGE = 0
TUMOUR = 1
RIM = 2


@torch.inference_mode()
def embedding_blocks(case: Case, context: Context) -> dict[str, dict[str, float]]:
    """Averages the network's feature maps of a few slices of each image, over the tumour and over its rim."""
    network = _frozen_resnet(context.pretrained["resnet18"])
    tumour_block: dict[str, float] = {}
    rim_block: dict[str, float] = {}
    for name, image in case.images.items():
        pixels, tumour, rim = _slices_through_tumour(image, case.masks[name], context).split(1, dim=1)
        stage_maps = network(pixels.expand(-1, 3, -1, -1))
        tumour_block |= _region_features(name, stage_maps, tumour)
        rim_block |= _region_features(name, stage_maps, rim)
    return {"embedding_tumour": tumour_block, "embedding_rim": rim_block}


@cache
def _frozen_resnet(pretrained: Path) -> torch.nn.Module:
    network = timm.create_model("resnet18", features_only=True, out_indices=STAGES)
    imagenet = load_file(pretrained)
    network.load_state_dict({name: imagenet[name] for name in network.state_dict()})
    return network.eval()


def _slices_through_tumour(image: sitk.Image, mask: sitk.Image, context: Context) -> torch.Tensor:
    """Crops a few slices, shaped (slice, channel, y, x). The channels are the image, the tumour and the rim.

    The image is z-scored by its values in the tumour and the rim.
    """
    settings = context.settings
    box = box_around(mask, settings["margin_mm"])
    channels = (image[box], mask[box], region_mask(mask[box], "rim"))
    volume = np.stack([sitk.GetArrayFromImage(channel) for channel in channels], axis=1)
    chosen = _at_even_shares_of_volume(volume[:, TUMOUR], settings["slices"])
    slices = torch.from_numpy(volume[chosen]).float()

    in_tumour_or_rim = slices[:, TUMOUR] + slices[:, RIM] > 0
    values = slices[:, IMAGE][in_tumour_or_rim]
    sd = values.std(correction=0).clamp(min=1e-12)
    z_scores = (slices[:, IMAGE] - values.mean()) / sd
    slices[:, IMAGE] = z_scores.clamp(-CLIP_Z_SCORE, CLIP_Z_SCORE)
    return F.interpolate(slices, settings["size"], mode="bilinear", antialias=True)


def _at_even_shares_of_volume(tumour: np.ndarray, count: int) -> np.ndarray:
    """Divides the tumour into `count` parts of equal volume, and gives the index of the slice in the middle of each.

    This keeps the slices away from the tumour's thin ends.
    """
    voxels_up_to_slice = np.cumsum(tumour.sum(axis=(1, 2)))
    targets = voxels_up_to_slice[-1] * (np.arange(count) + 0.5) / count
    return np.searchsorted(voxels_up_to_slice, targets)


def _region_features(image_name: str, stage_maps: list[torch.Tensor], region: torch.Tensor) -> dict[str, float]:
    """Gives the mean over a region of every channel of every stage."""
    means = torch.cat([_mean_over(maps, region) for maps in stage_maps])
    return {f"{image_name}_{channel}": mean for channel, mean in enumerate(means.tolist())}


def _mean_over(maps: torch.Tensor, region: torch.Tensor) -> torch.Tensor:
    """Averages maps (slice, channel, y, x) over a region. An empty region gives NaN, which `fit` imputes."""
    height, width = maps.shape[2:]
    share_in_region = F.adaptive_avg_pool2d(region, (height, width))
    return (maps * share_in_region).sum(dim=(0, 2, 3)) / share_in_region.sum()
