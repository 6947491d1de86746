"""Volumes as the cache holds them: without header text, and quick to read. An image is stored once for all lesions.

A file starts with one line of JSON. The slices follow, each compressed by itself and without loss.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import zstandard

from harness.contract.storage import load_mask
from harness.imaging.geometry import placed

DELTA_OFFSET = 128
"""This is added to the difference between two voxels, so that even a small negative difference has high bytes of 0."""
BITS_IN_BYTE = 8

GridValues = Mapping[str, Sequence[float]]
"""Where an image lies, under the keys `origin`, `spacing` and `direction`."""


def grid_of(image: sitk.Image) -> dict[str, list[float]]:
    """Where the image lies, as the keyword arguments of `geometry.placed`."""
    return {
        "origin": list(image.GetOrigin()),
        "spacing": list(image.GetSpacing()),
        "direction": list(image.GetDirection()),
    }


def save_volume(image: sitk.Image, path: Path) -> None:
    """Writes the image in the cache's format."""
    voxels = sitk.GetArrayViewFromImage(image)
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    compressed_slices = [compressor.compress(_delta_encode(plane)) for plane in voxels]
    header = {
        "grid": grid_of(image),
        "type": voxels.dtype.str,
        "shape": voxels.shape,
        "sizes": [len(compressed) for compressed in compressed_slices],
    }
    with path.open("wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        file.writelines(compressed_slices)


def load_volume(path: Path, grid: GridValues | None = None, slices: slice = slice(None)) -> sitk.Image:
    """Reads an image that `save_volume` wrote, in its stored type. It is moved to `grid` if one is given.

    Only `slices` are read. The image still has its full size, and its other slices are 0.
    """
    decompressor = zstandard.ZstdDecompressor()
    with path.open("rb") as file:
        header = json.loads(file.readline())
        voxels = np.zeros(header["shape"], header["type"])
        byte_counts = header["sizes"]
        first_slice = slices.start or 0
        file.seek(sum(byte_counts[:first_slice]), os.SEEK_CUR)
        for plane, byte_count in zip(voxels[slices], byte_counts[slices], strict=True):
            _delta_decode(decompressor.decompress(file.read(byte_count)), into=plane)
    return placed(sitk.GetImageFromArray(voxels), **(grid or header["grid"]))


def load_lesion(path: Path, grid: GridValues) -> sitk.Image:
    """Reads the 0/1 mask that `contract.storage.save_mask` wrote, and puts it on `grid`."""
    return placed(sitk.GetImageFromArray(load_mask(path).view(np.uint8)), **grid)


def _delta_encode(plane: np.ndarray) -> bytes:
    """Encodes each voxel as its difference from the one before: all the lowest bytes first, then all the next ones.

    Neighbours are alike, so the high bytes are mostly equal and compress well.
    """
    values = _view_as_unsigned(plane)
    deltas = np.diff(values, prepend=values.dtype.type(0)) + DELTA_OFFSET
    byte_planes = [(deltas >> (BITS_IN_BYTE * byte)).astype(np.uint8) for byte in range(plane.itemsize)]
    return b"".join(byte_plane.tobytes() for byte_plane in byte_planes)


def _delta_decode(encoded: bytes, *, into: np.ndarray) -> None:
    """Undoes `_delta_encode`, and writes the voxels into an existing slice."""
    byte_planes = np.frombuffer(encoded, np.uint8).reshape(into.itemsize, -1)
    highest_bytes, *lower_byte_planes = byte_planes[::-1]
    values = _view_as_unsigned(into)
    values[:] = highest_bytes
    for byte_plane in lower_byte_planes:
        values <<= BITS_IN_BYTE
        values |= byte_plane
    values -= DELTA_OFFSET
    np.cumsum(values, dtype=values.dtype, out=values)


def _view_as_unsigned(plane: np.ndarray) -> np.ndarray:
    """The same memory as a flat array of unsigned integers. Their differences wrap around, so none loses a bit."""
    return plane.reshape(-1).view(f"u{plane.itemsize}")
