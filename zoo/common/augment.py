"""Random augmentation of batches shaped (item, channel, ..., y, x), on any device.

Each item gets its own random draw from a CPU generator, and all its channels and slices move together. To move
a mask with its image, pass it as a further channel and threshold it at 0.5 afterwards.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.common.device import send

_FLIP_PROBABILITY = 0.5
_SIGMA_WITHOUT_BLUR = 1e-3
"""A Gaussian this narrow leaves an image as it is, and avoids a division by zero."""


def flip(batch: Tensor, generator: torch.Generator, axes: tuple[int, ...] = (-2, -1)) -> Tensor:
    """Mirrors each item along each of `axes`, with probability one half."""
    per_item_shape = [len(batch)] + [1] * (batch.ndim - 1)
    for axis in axes:
        is_flipped = torch.rand(len(batch), generator=generator) < _FLIP_PROBABILITY
        is_flipped = send(is_flipped, batch.device).view(per_item_shape)
        batch = torch.where(is_flipped, batch.flip(axis), batch)
    return batch


def rotate(
    batch: Tensor,
    generator: torch.Generator,
    degrees: float = 180,
    padding: str = "zeros",
    probability: float = 1,
) -> Tensor:
    """Rotates each item, with `probability`, by up to `degrees` in the axial plane.

    `padding` says what fills the corners. It is the `padding_mode` of torch's `grid_sample`.
    """
    angles = (2 * torch.rand(len(batch), generator=generator) - 1) * math.radians(degrees)
    if probability < 1:
        is_rotated = torch.rand(len(batch), generator=generator) < probability
        angles *= is_rotated

    height, width = batch.shape[-2:]
    matrices = send(_rotation_matrices(angles, height, width), batch.device)
    planes = batch.reshape(len(batch), -1, height, width).float()
    # In half precision the grid would be wrong by whole pixels.
    with torch.autocast(batch.device.type, enabled=False):
        grid = F.affine_grid(matrices, list(planes.shape), align_corners=False)
        rotated = F.grid_sample(planes, grid, padding_mode=padding, align_corners=False)
    return rotated.view(batch.shape)


def blur(batch: Tensor, generator: torch.Generator, sigma: float = 1.0, probability: float = 0.5) -> Tensor:
    """Smooths each item, with `probability`, by a Gaussian of up to `sigma` pixels in the axial plane."""
    chances, strengths = torch.rand(2, len(batch), generator=generator)
    sigmas = torch.where(chances < probability, sigma * strengths, 0).clamp(min=_SIGMA_WITHOUT_BLUR)
    radius = math.ceil(2 * sigma)
    kernels = send(_gaussian_kernels(sigmas, radius), batch.device)

    # Items become channels, so that one grouped convolution gives each its own kernel.
    height, width = batch.shape[-2:]
    planes = batch.reshape(len(batch), -1, height, width).transpose(0, 1).float()
    with torch.autocast(batch.device.type, enabled=False):
        planes = F.pad(planes, [radius] * 4, mode="replicate")
        planes = F.conv2d(planes, kernels[:, None, :, None], groups=len(batch))  # along y
        planes = F.conv2d(planes, kernels[:, None, None, :], groups=len(batch))  # along x
    return planes.transpose(0, 1).reshape(batch.shape)


def _rotation_matrices(angles: Tensor, height: int, width: int) -> Tensor:
    """Builds a 2×3 matrix for each angle, as `affine_grid` takes them."""
    cos = angles.cos()
    sin = angles.sin()
    no_shift = torch.zeros_like(angles)
    # The grid runs from -1 to 1 on both axes, so the sines are corrected for an image that is not square.
    first_row = [cos, -sin * height / width, no_shift]
    second_row = [sin * width / height, cos, no_shift]
    return torch.stack(first_row + second_row, dim=1).view(-1, 2, 3)


def _gaussian_kernels(sigmas: Tensor, radius: int) -> Tensor:
    """Builds a one-dimensional kernel for each sigma. Each sums to 1."""
    offsets = torch.arange(-radius, radius + 1)
    exponents = -0.5 * (offsets / sigmas[:, None]) ** 2
    return exponents.softmax(dim=1)
