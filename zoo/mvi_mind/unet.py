"""The plain U-Net: smp's has no skip at full resolution, and cannot match the paper's parameter count."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        down = [(3, width), *((a * width, b * width) for a, b in [(1, 2), (2, 4), (4, 8), (8, 8)])]
        up = [(a * width, b * width) for a, b in [(16, 4), (8, 2), (4, 1), (2, 1)]]
        self.down = nn.ModuleList(_two_convolutions(*channels) for channels in down)
        self.up = nn.ModuleList(_two_convolutions(*channels) for channels in up)
        self.head = nn.Conv2d(width, 2, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            x = block(F.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip], dim=1))
        return self.head(x)


def _two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
