"""The plain U-Net.

The U-Net of segmentation_models_pytorch has no skip connection at full resolution, and cannot match the paper's
parameter count.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class UNet(nn.Module):
    """Five levels, from three channels to two logits for each pixel. The first level has `width` channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _two_convolutions(3, width),
                _two_convolutions(width, 2 * width),
                _two_convolutions(2 * width, 4 * width),
                _two_convolutions(4 * width, 8 * width),
                _two_convolutions(8 * width, 8 * width),
            ]
        )
        # Half of each block's input channels come from the level below, and half from the skip connection.
        self.up = nn.ModuleList(
            [
                _two_convolutions(16 * width, 4 * width),
                _two_convolutions(8 * width, 2 * width),
                _two_convolutions(4 * width, width),
                _two_convolutions(2 * width, width),
            ]
        )
        self.head = nn.Conv2d(width, 2, kernel_size=3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        first_block, *deeper_blocks = self.down
        maps = first_block(images)
        skips = []
        for block in deeper_blocks:
            skips.append(maps)
            maps = block(F.max_pool2d(maps, 2))
        for block, skip in zip(self.up, reversed(skips), strict=True):
            enlarged = F.interpolate(maps, skip.shape[2:], mode="bilinear")
            maps = block(torch.cat([enlarged, skip], dim=1))
        return self.head(maps)


def _two_convolutions(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size=3, padding=1),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
        nn.Conv2d(out_channels, out_channels, kernel_size=3, padding=1),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )
