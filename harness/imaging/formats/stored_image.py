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
    """The number of volumes (phases) in the source, of which this image is one."""


@dataclass(frozen=True)
class StoredImage:
    """The voxels as a file has them, and where it says that they lie. A file may hold several 3D volumes."""

    load: Callable[[Sequence[int]], list[sitk.Image]]
    """Reads the volumes with these indices, counted from 0. They may have any orientation, and may be sheared."""
    volume_count: int = 1
    header: Mapping[str, str] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)
    b_values: Sequence[float] = ()
    """The diffusion b-value of each volume. Empty if they are not known."""
    fill_value: float = 0.0
    """The value that a stored 0 has after scaling. Voxels that are NaN get this value."""
    slice_positions: np.ndarray | None = None
    """Each slice's position along the third axis, in units of the spacing. None if slices are evenly spaced."""
    geometries: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The header's affine matrices by name, if they contradict each other, or else empty. The first is in use."""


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
