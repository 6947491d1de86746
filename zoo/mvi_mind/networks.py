"""The segmenters and classifiers. Each takes three channels, as ImageNet weights expect, and gives two logits."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import segmentation_models_pytorch as smp
import timm
import torch
from torch import Tensor, nn

from .unet import UNet

INCEPTION_SMALLEST_INPUT = 75
"""In pixels. Smaller slices are enlarged to this for Inception v3."""


def build_segmenter(settings: Mapping[str, Any]) -> nn.Module:
    """Builds the network that the setting `segmenter` names, with random weights."""
    width = settings["decoder_width"]
    smp_options = {"encoder_name": settings["encoder"], "encoder_weights": None, "classes": 2}
    match settings["segmenter"]:
        case "segformer":
            return smp.Segformer(decoder_segmentation_channels=width, **smp_options)
        case "swin":
            return smp.UPerNet(
                decoder_channels=width, img_size=settings["size"], embed_dim=settings["swin_width"], **smp_options
            )
        case "deeplab":
            return smp.DeepLabV3Plus(decoder_channels=width, **smp_options)
        case "unet":
            return UNet(width)
    raise ValueError(f"segmenter is {settings['segmenter']!r}; use segformer, swin, deeplab or unet")


def build_classifier(settings: Mapping[str, Any]) -> nn.Module:
    """Builds the small CNN, or the model of timm that the setting `classifier` names, with random weights."""
    name = settings["classifier"]
    size = settings["size"]
    if name == "cnn":
        return _small_cnn(size, settings["classifier_widths"], settings["dense_width"], settings["dropout"])
    must_enlarge = name == "inception_v3" and size < INCEPTION_SMALLEST_INPUT
    resizer = nn.Upsample(INCEPTION_SMALLEST_INPUT, mode="bilinear") if must_enlarge else nn.Identity()
    backbone = timm.create_model(name, num_classes=2)
    return nn.Sequential(resizer, backbone)


def load_encoder(segmenter: nn.Module, state: dict[str, Tensor]) -> None:
    """Loads pretrained weights into a segmenter's encoder. All must match, except for the ImageNet head."""
    encoder = segmenter.get_submodule("encoder")
    if isinstance(encoder, smp.encoders.TimmUniversalEncoder):
        state = _as_swin_feature_extractor(state)
    encoder.load_state_dict(state)  # smp's own encoders drop their head here.


def load_backbone(classifier: nn.Module, state: dict[str, Tensor]) -> None:
    """Loads pretrained weights into a classifier from timm. All must match, except for the ImageNet heads."""
    _resizer, backbone = classifier.children()
    without_heads = {name: tensor for name, tensor in state.items() if not name.startswith(("fc.", "AuxLogits."))}
    untrained_head = backbone.get_submodule("fc").state_dict(prefix="fc.")
    backbone.load_state_dict(without_heads | untrained_head)


def three_channels(images: Tensor) -> Tensor:
    """Repeats the one channel of images (item, 1, y, x) as red, green and blue."""
    return images.expand(-1, 3, -1, -1)


def _as_swin_feature_extractor(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Adapts a Swin classifier's weights to timm's feature extractor.

    The extractor has no head, names its stages like `layers_0`, and rebuilds its index tables and masks itself.
    """
    adapted = {}
    for name, tensor in state.items():
        is_head = name.startswith(("head.", "norm."))
        is_rebuilt = name.endswith(("attn_mask", "relative_position_index"))
        if not is_head and not is_rebuilt:
            adapted["model." + name.replace("layers.", "layers_", 1)] = tensor
    return adapted


def _small_cnn(size: int, widths: list[int], dense_width: int, dropout: float) -> nn.Sequential:
    """Builds a strided convolution and a pooling for each of `widths`, and then two dense layers."""
    convolutions = nn.Sequential()
    for in_channels, out_channels in pairwise([3, *widths]):
        convolutions.append(nn.Conv2d(in_channels, out_channels, kernel_size=3, stride=2, padding=2))
        convolutions.append(nn.ReLU())
        convolutions.append(nn.MaxPool2d(2))
    with torch.no_grad():
        feature_count = convolutions(torch.zeros(1, 3, size, size)).numel()
    return nn.Sequential(
        convolutions,
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(feature_count, dense_width),
        nn.ReLU(),
        nn.Linear(dense_width, 2),
    )
