"""What the reader of each format returns, and the limits on its size."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError

MAX_VOXELS = 1 << 30
SPATIAL_AXES = 3


@dataclass(frozen=True)
class Lineage:
    """The DICOM UIDs that tie a mask to the images it was drawn on. Other formats have none."""

    frame_of_reference: str = ""
    series: tuple[str, ...] = ()
    phase_count: int = 1
    """How many volumes the image was chosen among."""


@dataclass(frozen=True)
class StoredImage:
    """The voxels as a file has them, and where it says that they lie. A file may hold several 3D volumes."""

    load: Callable[[Sequence[int]], list[sitk.Image]]
    """Reads the volumes with these indices, counted from 0. Their axes may point anywhere, and may lean."""
    volume_count: int = 1
    header: Mapping[str, str] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)
    b_values: Sequence[float] = ()
    """One for each volume, where they are known."""
    fill_value: float = 0.0
    """What a stored 0 is read as. It replaces NaN."""
    slice_positions: np.ndarray | None = None
    """Only where slices are unevenly spaced: the place of each along the third axis, in units of the spacing."""
    geometries: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Only where the header contradicts itself: each of its matrices by name. The first one is in use."""


def check_size(size: Sequence[int]) -> None:
    """Raises `InputError` if a volume of this size has too many voxels."""
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{_size_text(size)} voxels is over the limit of {MAX_VOXELS:,}")


def check_is_a_volume(size: Sequence[int]) -> None:
    """Raises `InputError` if the size has fewer than three axes, an axis without voxels, or too many voxels."""
    if len(size) < SPATIAL_AXES or min(size) < 1:
        raise InputError(f"not a 3D volume: {_size_text(size)} voxels")
    check_size(size)


def _size_text(size: Sequence[int]) -> str:
    return "×".join(str(length) for length in size)
