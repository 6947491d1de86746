"""The undecimated wavelet transform of a region, rounded as PyWavelets rounds it on the whole volume.

Each axis is filtered with a low-pass filter, L, and a high-pass filter, H. A band is named by its filters along x, y
and z, such as `LHH`. A filter's weights are called its taps.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pywt

from harness.imaging.radiomics_engine.boxes import VoxelBox
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.parameters import ExtractionSettings

_LOW_PASS = "L"
_HIGH_PASS = "H"
_AXES_IN_FILTER_ORDER = (2, 1, 0)
"""The axes are filtered in the order x, y, z, while an array's axes are z, y and x."""
_BLOCK_SIZE = 2048
"""This many voxels are filtered with all taps before the next ones are."""


class _AxisMargin(NamedTuple):
    """A number of voxels on each side along one axis."""

    before: int
    after: int


def bands(
    voxels: np.ndarray, box: VoxelBox, inside: np.ndarray, settings: ExtractionSettings
) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name of each band, and its values in the region: the voxels of `box` where `inside` is true.

    Each level splits the all-L band of the level before it, with the same filters, as in PyRadiomics. So only the
    last level yields that band. With `start_level`, the image is first smoothed at levels below 1, which yield nothing.
    """
    transform = _WaveletTransform(voxels, box, inside, settings)
    approximation = transform.flat_crop
    for level in range(1 - settings.start_level, settings.level + 1):
        prefix = f"wavelet{level}" if level > 1 else "wavelet"
        for band_name, band in transform.split(approximation, level):
            is_approximation = _HIGH_PASS not in band_name
            if is_approximation:
                approximation = band
            if not is_approximation or level == settings.level:
                yield f"{prefix}-{band_name}", transform.values_in_region(band, level)


class _WaveletTransform:
    """Filters the region's box, with a margin that is wide enough for all levels.

    That crop is filtered as one flat array. This gives wrong values where one row ends and the next begins, but they
    lie in the margin. Each level uses up a part of the margin, and so moves the region towards the start of the array.
    """

    def __init__(self, voxels: np.ndarray, box: VoxelBox, inside: np.ndarray, settings: ExtractionSettings) -> None:
        precision = np.dtype(np.float32 if voxels.dtype == np.float32 else np.float64)
        self._taps = _filter_taps(settings.wavelet, precision)
        self._axes = [axis for axis in _AXES_IN_FILTER_ORDER if axis != settings.flat_axis]
        self._last_level = settings.level
        self._box = box
        self._volume_shape = voxels.shape

        half_length = len(self._taps[_LOW_PASS]) // 2
        self._reach = _AxisMargin(before=half_length - 1, after=half_length)
        level_count = settings.start_level + settings.level
        margins = [_AxisMargin(0, 0)] * voxels.ndim
        for axis in self._axes:
            margins[axis] = _AxisMargin(level_count * self._reach.before, level_count * self._reach.after)

        crop = _periodic_crop(voxels, box, margins).astype(precision, order="C")
        self.flat_crop = crop.ravel()
        self._crop_shape = crop.shape
        _, height, width = crop.shape
        self._strides = np.array([height * width, width, 1])
        self._diagonal_stride = self._strides[self._axes].sum()
        inside_at_corner = np.pad(inside, [(0, margin.before + margin.after) for margin in margins])
        self._positions_at_last_level = np.flatnonzero(inside_at_corner)

    def split(self, band: np.ndarray, level: int, band_name: str = "") -> Iterator[tuple[str, np.ndarray]]:
        """Yields the bands of one level, with their names. `band_name` has the filters that are applied already."""
        if len(band_name) == len(self._axes):
            yield band_name, band
            return
        axis = self._axes[len(band_name)]
        wrapped_taps = self._count_wrapped_taps(axis, level)
        filter_names = (_LOW_PASS, _HIGH_PASS) if level > 0 else (_LOW_PASS,)
        for filter_name in filter_names:
            filtered = _convolve(band, self._taps[filter_name], self._strides[axis], wrapped_taps)
            yield from self.split(filtered, level, band_name + filter_name)

    def values_in_region(self, band: np.ndarray, level: int) -> np.ndarray:
        """Picks the region's voxels out of a flat band of this level."""
        region_start = self._margin_left_after(level) * self._diagonal_stride
        return band[region_start:].take(self._positions_at_last_level)

    def _margin_left_after(self, level: int) -> int:
        """How many voxels still lie before the box, along each filtered axis, when this level is done."""
        return (self._last_level - level) * self._reach.before

    def _count_wrapped_taps(self, axis: int, level: int) -> np.ndarray:
        """For each plane across `axis`, counts the taps that lie past the volume's far end. Less than 1 means none."""
        period = _rounded_up_to_even(self._volume_shape[axis])
        first_plane = self._box[axis].start - self._margin_left_after(level)
        planes_in_volume = (first_plane + np.arange(self._crop_shape[axis])) % period
        return planes_in_volume + self._reach.after + 1 - period


def _periodic_crop(voxels: np.ndarray, box: VoxelBox, margins: list[_AxisMargin]) -> np.ndarray:
    """Cuts out the box with its margins. Beyond one end, the volume goes on from its other end.

    As in PyRadiomics, an axis of odd length is first made even, with a copy of its first voxel.
    """
    plain_slices = []
    wrapped_indices = {}
    for axis, size in enumerate(voxels.shape):
        start = box[axis].start - margins[axis].before
        stop = box[axis].stop + margins[axis].after
        if start >= 0 and stop <= size:
            plain_slices.append(slice(start, stop))
        else:
            plain_slices.append(slice(None))
            wrapped_indices[axis] = np.arange(start, stop) % _rounded_up_to_even(size) % size

    # Slicing copies nothing, so it comes first.
    crop = voxels[tuple(plain_slices)]
    for axis, indices in wrapped_indices.items():
        earlier_axes = (slice(None),) * axis
        crop = crop[*earlier_axes, indices]
    return crop


def _rounded_up_to_even(size: int) -> int:
    return size + size % 2


@cache
def _filter_taps(wavelet: str, precision: np.dtype) -> dict[str, np.ndarray]:
    """Gives the taps of both filters, as PyWavelets' response to an impulse.

    They cannot be read from its tables, since its single-precision taps differ from the rounded double-precision ones.
    """
    length = pywt.Wavelet(wavelet).dec_len
    impulse = np.zeros(2 * length, precision)
    impulse[length // 2] = 1
    [(low_pass, high_pass)] = pywt.swt(impulse, wavelet, level=1)
    return {_LOW_PASS: low_pass[:length].copy(), _HIGH_PASS: high_pass[:length].copy()}


@compiled(
    "(float32[::1], float32[::1], int64, int64[::1])",
    "(float64[::1], float64[::1], int64, int64[::1])",
)
def _convolve(flat_voxels: np.ndarray, taps: np.ndarray, stride: int, wrapped_taps: np.ndarray) -> np.ndarray:
    """Filters along the axis whose neighbours lie `stride` apart, wherever the whole filter fits into the array.

    `wrapped_taps` says for each plane across that axis how many taps lie past the volume's far end.
    """
    last_tap = len(taps) - 1
    filtered = np.zeros(len(flat_voxels) - last_tap * stride, flat_voxels.dtype)
    for start in range(0, len(filtered), _BLOCK_SIZE):
        block = filtered[start : start + _BLOCK_SIZE]
        for tap in range(len(taps)):
            weight = taps[tap]
            source = flat_voxels[start + (last_tap - tap) * stride :]
            for index in range(len(block)):
                block[index] += weight * source[index]

    # PyWavelets adds the wrapped taps in the opposite order, which changes the result in single precision. So the
    # voxels with such taps are computed again, in that order.
    plane_count = len(wrapped_taps)
    for plane in range(plane_count):
        wrapped_count = wrapped_taps[plane]
        if wrapped_count <= 1:
            continue
        for start in range(plane * stride, len(filtered), plane_count * stride):
            for index in range(start, min(start + stride, len(filtered))):
                filtered[index] = 0
                for term in range(len(taps)):
                    tap = wrapped_count - 1 - term if term < wrapped_count else term
                    filtered[index] += taps[tap] * flat_voxels[index + (last_tap - tap) * stride]
    return filtered
