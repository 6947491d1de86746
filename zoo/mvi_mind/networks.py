"""The segmenters and classifiers: three channels in, as ImageNet weights expect, and two logits out."""

from collections.abc import Mapping
from typing import Any

import segmentation_models_pytorch as smp
import timm
import torch
from torch import Tensor, nn

from .unet import UNet

Settings = Mapping[str, Any]
INCEPTION_SMALLEST_INPUT = 75


def build_segmenter(settings: Settings) -> nn.Module:
    encoder, width = settings["encoder"], settings["decoder_width"]
    shared = {"encoder_name": encoder, "encoder_weights": None, "classes": 2}
    match settings["segmenter"]:
        case "segformer":
            return smp.Segformer(decoder_segmentation_channels=width, **shared)
        case "swin":
            sizes = {"img_size": settings["size"], "embed_dim": settings["swin_width"]}
            return smp.UPerNet(decoder_channels=width, **sizes, **shared)
        case "deeplab":
            return smp.DeepLabV3Plus(decoder_channels=width, **shared)
        case "unet":
            return UNet(width)
    raise ValueError(f"segmenter is {settings['segmenter']!r}; use segformer, swin, deeplab or unet")


def build_classifier(settings: Settings) -> nn.Module:
    name, size = settings["classifier"], settings["size"]
    if name == "cnn":
        return _small_cnn(size, settings["classifier_widths"], settings["dense_width"], settings["dropout"])
    enlarge = name == "inception_v3" and size < INCEPTION_SMALLEST_INPUT
    return nn.Sequential(
        nn.Upsample(INCEPTION_SMALLEST_INPUT, mode="bilinear") if enlarge else nn.Identity(),
        timm.create_model(name, num_classes=2),
    )


def load_encoder(segmenter: nn.Module, state: dict[str, Tensor]) -> None:
    """Strict, but for the ImageNet head."""
    encoder = segmenter.get_submodule("encoder")
    if isinstance(encoder, smp.encoders.TimmUniversalEncoder):
        # timm's feature extractor for Swin flattens the stages, and rebuilds its index tables and masks.
        state = {
            "model." + name.replace("layers.", "layers_", 1): tensor
            for name, tensor in state.items()
            if not name.startswith(("head.", "norm.")) and not name.endswith(("attn_mask", "relative_position_index"))
        }
    encoder.load_state_dict(state)  # smp's own encoders drop their head here


def load_backbone(classifier: nn.Module, state: dict[str, Tensor]) -> None:
    """Strict, but for the ImageNet heads."""
    backbone = classifier.get_submodule("1")
    kept = {name: tensor for name, tensor in state.items() if not name.startswith(("fc.", "AuxLogits."))}
    backbone.load_state_dict(kept | backbone.get_submodule("fc").state_dict(prefix="fc."))


def three_channels(images: Tensor) -> Tensor:
    """(item, 1, y, x) as a grey RGB batch."""
    return images.expand(-1, 3, -1, -1)


def _small_cnn(size: int, widths: list[int], dense_width: int, dropout: float) -> nn.Sequential:
    features = nn.Sequential()
    for inputs, outputs in zip([3, *widths], widths, strict=False):
        features += nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, padding=2), nn.ReLU(), nn.MaxPool2d(2))
    with torch.no_grad():
        flat = features(torch.zeros(1, 3, size, size)).numel()
    head = [nn.Dropout(dropout), nn.Linear(flat, dense_width), nn.ReLU(), nn.Linear(dense_width, 2)]
    return nn.Sequential(features, nn.Flatten(), *head)
