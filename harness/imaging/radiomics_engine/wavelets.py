"""The undecimated wavelet transform of a region, rounded as PyWavelets rounds it on the whole volume."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pywt

from harness.imaging.radiomics_engine.boxes import VoxelBox
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.parameters import ExtractionSettings

BLOCK = 2048


def bands(
    voxels: np.ndarray, box: VoxelBox, inside: np.ndarray, settings: ExtractionSettings
) -> Iterator[tuple[str, np.ndarray]]:
    """The name of each band, and its values in the region. As in PyRadiomics, each level uses the same filters."""
    precision = np.dtype(np.float32 if voxels.dtype == np.float32 else np.float64)
    taps = _taps(settings.wavelet, precision)
    axes = [axis for axis in (2, 1, 0) if axis != settings.flat_axis]
    levels, before, after = settings.start_level + settings.level, len(taps["L"]) // 2 - 1, len(taps["L"]) // 2
    margins = [(levels * before, levels * after) if axis in axes else (0, 0) for axis in range(3)]
    near = _wrapped(voxels, box, margins).astype(precision, order="C")
    strides = np.array([near[0].size, near.shape[2], 1])
    corners = np.flatnonzero(np.pad(inside, [(0, sum(margin)) for margin in margins]))

    # The volume is filtered as one long line. What that gets wrong at the end of a row lies in the margin.
    def split(line: np.ndarray, name: str, level: int) -> Iterator[tuple[str, np.ndarray]]:
        if len(name) == len(axes):
            yield name, line
            return
        axis = axes[len(name)]
        even = voxels.shape[axis] + voxels.shape[axis] % 2
        indices = box[axis].start - (settings.level - level) * before + np.arange(near.shape[axis])
        wrapping = indices % even + after + 1 - even
        for kind in "LH" if level > 0 else "L":
            yield from split(_convolved(line, taps[kind], strides[axis], wrapping), name + kind, level)

    smooth = near.ravel()
    for level in range(1 - settings.start_level, settings.level + 1):
        margin_left = (settings.level - level) * before * strides[axes].sum()
        for name, band in split(smooth, "", level):
            if "H" not in name:
                smooth = band
            if "H" in name or level == settings.level:
                yield f"wavelet{level if level > 1 else ''}-{name}", band[margin_left:].take(corners)


def _wrapped(voxels: np.ndarray, box: VoxelBox, margins: list[tuple[int, int]]) -> np.ndarray:
    """The transform is periodic. An axis of odd length is first made even, with a copy of its first voxel."""
    spans = [(span.start - low, span.stop + high) for span, (low, high) in zip(box, margins, strict=True)]
    fits = [start >= 0 and stop <= size for (start, stop), size in zip(spans, voxels.shape, strict=True)]
    near = voxels[tuple(slice(*span) if fit else slice(None) for span, fit in zip(spans, fits, strict=True))]
    for axis, size in enumerate(voxels.shape):
        if not fits[axis]:
            near = near[(slice(None),) * axis + (np.arange(*spans[axis]) % (size + size % 2) % size,)]
    return near


@cache
def _taps(wavelet: str, precision: np.dtype) -> dict[str, np.ndarray]:
    """From an impulse, since PyWavelets' single-precision filters are not its double-precision ones rounded."""
    length = pywt.Wavelet(wavelet).dec_len
    impulse = np.zeros(2 * length, precision)
    impulse[length // 2] = 1
    low, high = pywt.swt(impulse, wavelet, level=1)[0]
    return {"L": low[:length].copy(), "H": high[:length].copy()}


@compiled(*(f"({kind}[::1], {kind}[::1], int64, int64[::1])" for kind in ("float32", "float64")))
def _convolved(line: np.ndarray, taps: np.ndarray, stride: int, wrapping: np.ndarray) -> np.ndarray:
    """Wherever the filter fits wholly. `wrapping` has, for each plane, how many taps lie past the volume's far end."""
    last = len(taps) - 1
    filtered = np.zeros(len(line) - last * stride, line.dtype)
    for start in range(0, len(filtered), BLOCK):
        block = filtered[start : start + BLOCK]
        for tap in range(len(taps)):
            weight, source = taps[tap], line[start + (last - tap) * stride :]
            for index in range(len(block)):
                block[index] += weight * source[index]
    # PyWavelets adds those taps in the opposite order, and in single precision the order shows.
    for plane in range(len(wrapping)):
        if wrapping[plane] > 1:
            for start in range(plane * stride, len(filtered), len(wrapping) * stride):
                for index in range(start, min(start + stride, len(filtered))):
                    filtered[index] = 0
                    for turn in range(len(taps)):
                        tap = wrapping[plane] - 1 - turn if turn < wrapping[plane] else turn
                        filtered[index] += taps[tap] * line[index + (last - tap) * stride]
    return filtered
