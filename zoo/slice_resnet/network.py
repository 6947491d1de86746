"""One ResNet-18 for each image, and one classifier on their joined features."""

import math

import timm
import torch
import torch.nn.functional as F
from timm.models import adapt_input_conv
from torch import Tensor, nn

from zoo.common.lesion_network import LesionNetwork

FIRST_STAGE_CHANNELS = 64
"""Each further stage of ResNet-18 has twice as many channels as the stage before."""
WIDE_CHANNELS = 256
"""A 3×3 convolution with at least this many output channels becomes a `WideConvolution`."""
TINY_MAP_SIDE = 4
"""On maps up to this many pixels wide, a `WideConvolution` uses a matrix product on the processor."""


class SliceResNet(LesionNetwork):
    """Passes each image's slice through its own ResNet, and classifies the pooled features of all."""

    def __init__(self, image_count: int, stages: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(build_branch(stages) for _ in range(image_count))
        channels_per_branch = FIRST_STAGE_CHANNELS * 2 ** (stages - 1)
        self.classifier = nn.Linear(image_count * channels_per_branch, 1)

    def load_imagenet(self, imagenet: dict[str, Tensor]) -> None:
        """Starts every branch from ResNet-18's state dict, with the three colour channels summed into one."""
        greyscale = imagenet | {"conv1.weight": adapt_input_conv(1, imagenet["conv1.weight"])}
        for branch in self.branches:
            branch.load_state_dict({name: greyscale[name] for name in branch.state_dict()})

    def forward(self, crops: Tensor) -> Tensor:
        # A crop's one slice serves as its one channel. A branch returns a list that holds its last stage's maps.
        maps = [branch(crops[:, image])[0] for image, branch in enumerate(self.branches)]
        features = torch.cat(maps, dim=1).mean(dim=(2, 3))
        return self.classifier(features)[:, 0]


def build_branch(stages: int) -> nn.Module:
    """Builds the first `stages` of ResNet-18's four residual stages, for one channel.

    Some layers are replaced by ones that compute the same, but faster on a processor.
    """
    resnet = timm.create_model("resnet18", in_chans=1, features_only=True, out_indices=[stages])
    resnet.maxpool = ChannelsLastMaxPool(3, stride=2, padding=1)
    for name, layer in list(resnet.named_modules()):
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3) and layer.out_channels >= WIDE_CHANNELS:
            resnet.set_submodule(name, WideConvolution(layer))
    return resnet


class WideConvolution(nn.Module):
    """A 3×3 convolution of many channels. On a tiny map, the processor is faster with one matrix product."""

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight = convolution.weight
        self.stride = convolution.stride[0]

    def forward(self, maps: Tensor) -> Tensor:
        side = maps.shape[-1]
        if maps.is_cuda or side > TINY_MAP_SIDE:
            return F.conv2d(maps, self.weight, stride=self.stride, padding=1)
        patches = F.unfold(maps, kernel_size=3, padding=1, stride=self.stride)  # (lesion, value, position)
        outputs = F.linear(patches.mT, self.weight.flatten(1)).mT  # (lesion, channel, position)
        output_side = math.ceil(side / self.stride)
        return outputs.reshape(len(maps), -1, output_side, output_side)


class ChannelsLastMaxPool(nn.MaxPool2d):
    """Pools in the channels-last memory layout, which torch's fast kernel needs.

    The result is put back into the usual layout, in which the convolutions are faster.
    """

    def forward(self, maps: Tensor) -> Tensor:
        channels_last = maps.contiguous(memory_format=torch.channels_last)
        return super().forward(channels_last).contiguous()
