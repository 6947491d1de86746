"""Scores every shift by whole voxels between two patches at once, through Fourier transforms."""

import numpy as np
from scipy import fft

from harness.imaging.motion.patches import Patch

MAX_ENERGY_RATIO = 20
"""No shift's energy counts as less than the highest energy divided by this.

The energy of a shift is the weighted sum of the squared edges that it covers in the moving patch.
"""
_AVOIDS_ZERO_DIVISION = 1e-12


def score_shifts(fixed: Patch, weights: np.ndarray, moving: Patch, reach: int) -> np.ndarray:
    """Scores how well the edges agree after each shift of up to `reach` voxels along each axis.

    The result is a cube whose middle voxel is the zero shift. `weights` has one value for each voxel of `fixed`.
    A score is the weighted cross-correlation, divided by the root of the energy of what it covers in `moving`.
    """
    offset = np.rint(moving.to_indices(fixed.origin)).astype(int)
    fft_shape = _fft_shape(weights.shape, moving.scanned.shape, offset, reach)
    shifts = np.arange(-reach, reach + 1)
    within_reach = np.ix_(*((start + shifts) % length for start, length in zip(offset, fft_shape, strict=True)))

    fixed_edges = _centred(fixed.voxels, weights)
    moving_edges = _centred(moving.voxels, moving.scanned) * moving.scanned
    moving_energy = (moving_edges**2).sum(axis=0)
    energy = _cross_correlation(weights[None], moving_energy[None], fft_shape)[within_reach]
    agreement = _cross_correlation(weights * fixed_edges, moving_edges, fft_shape)[within_reach]
    # The score is not divided by the energy of `fixed` within the overlap, so a tiny overlap cannot win by chance.
    lowest_energy = energy.max() / MAX_ENERGY_RATIO + _AVOIDS_ZERO_DIVISION
    return agreement / np.sqrt(np.maximum(energy, lowest_energy))


def _fft_shape(
    fixed_shape: tuple[int, ...], moving_shape: tuple[int, ...], offset: np.ndarray, reach: int
) -> list[int]:
    """A shape that holds both patches, is quick to transform, and lets no shift within `reach` wrap around.

    `offset` is the index in the moving patch at which the fixed patch starts.
    """
    without_wrapping = np.maximum(offset + fixed_shape, np.array(moving_shape) - offset) + reach
    lengths = np.max([without_wrapping, fixed_shape, moving_shape], axis=0)
    return [fft.next_fast_len(int(length), real=True) for length in lengths]


def _cross_correlation(fixed_channels: np.ndarray, moving_channels: np.ndarray, fft_shape: list[int]) -> np.ndarray:
    """The circular cross-correlation of two arrays [channel, x, y, z], summed over the channels."""
    spectrum = sum(
        fft.rfftn(fixed_channel, fft_shape).conj() * fft.rfftn(moving_channel, fft_shape)
        for fixed_channel, moving_channel in zip(fixed_channels, moving_channels, strict=True)
    )
    return fft.irfftn(spectrum, fft_shape)


def _centred(channels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Subtracts from each channel its weighted mean."""
    means = np.tensordot(channels, weights, 3) / weights.sum()
    return channels - means[:, None, None, None]
