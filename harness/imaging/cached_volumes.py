"""Volumes as the cache holds them: without header text, and quick to read. An image is stored once for all lesions."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import zstandard

from harness.contract.storage import load_mask
from harness.imaging.geometry import placed

OFFSET = 128
"""With it, a small step down changes no high byte either."""
GridValues = Mapping[str, Sequence[float]]
"""`origin`, `spacing` and `direction`."""


def grid_of(image: sitk.Image) -> dict[str, list[float]]:
    """Where the image lies, as `geometry.placed` takes it."""
    return {"origin": [*image.GetOrigin()], "spacing": [*image.GetSpacing()], "direction": [*image.GetDirection()]}


def save_volume(image: sitk.Image, path: Path) -> None:
    """A line of JSON, and then each slice packed by itself, without loss."""
    voxels, packer = sitk.GetArrayViewFromImage(image), zstandard.ZstdCompressor(level=1, write_checksum=True)
    slices = [packer.compress(_as_small_steps(plane)) for plane in voxels]
    header = {"grid": grid_of(image), "type": voxels.dtype.str, "shape": voxels.shape, "sizes": [*map(len, slices)]}
    with path.open("wb") as file:
        file.writelines([json.dumps(header).encode(), b"\n", *slices])


def load_volume(path: Path, grid: GridValues | None = None, slices: slice = slice(None)) -> sitk.Image:
    """In its stored type, and moved to `grid` if one is given. All but these `slices` are left at 0."""
    with path.open("rb") as file:
        header, unpacker = json.loads(file.readline()), zstandard.ZstdDecompressor()
        voxels, sizes = np.zeros(header["shape"], header["type"]), header["sizes"]
        file.seek(sum(sizes[: slices.start or 0]), 1)
        for plane, size in zip(voxels[slices], sizes[slices], strict=True):
            _from_small_steps(unpacker.decompress(file.read(size)), plane)
    return placed(sitk.GetImageFromArray(voxels), **(grid or header["grid"]))


def load_lesion(path: Path, grid: GridValues) -> sitk.Image:
    """The 0/1 mask that `save_mask` wrote."""
    return placed(sitk.GetImageFromArray(load_mask(path).view(np.uint8)), **grid)


def _as_small_steps(plane: np.ndarray) -> bytes:
    """Each voxel less the one before it, a byte at a time. Neighbours are alike, so the high bytes are mostly equal."""
    whole = plane.reshape(-1).view(f"u{plane.itemsize}")
    steps = np.diff(whole, prepend=whole.dtype.type(0)) + OFFSET
    return b"".join((steps >> 8 * byte).astype(np.uint8).tobytes() for byte in range(plane.itemsize))


def _from_small_steps(packed: bytes, plane: np.ndarray) -> None:
    whole = plane.reshape(-1).view(f"u{plane.itemsize}")
    whole[:], *lower = np.frombuffer(packed, np.uint8).reshape(plane.itemsize, -1)[::-1]
    for byte in lower:
        whole <<= 8
        whole |= byte
    whole -= OFFSET
    np.cumsum(whole, dtype=whole.dtype, out=whole)
