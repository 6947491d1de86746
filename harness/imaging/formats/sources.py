"""What the readers of all formats share. It loads no imaging library, so the coordinator may import it."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import SimpleITK as sitk

MAX_VOXELS = 1 << 30
MAX_FILES_IN_FOLDER = 100_000
# The share of a lesion that may lie outside an image: resampling frays the edge of one that touches it.
MAX_SHARE_OUTSIDE = 0.05
SWAPPED = "are the image and mask columns swapped?"


@dataclass(frozen=True)
class VolumeSelector:
    """Which volume is meant, where a file or folder holds several."""

    modality: str | None = None
    series: str | None = None
    phase: int | None = None
    echo: int | None = None


@dataclass(frozen=True)
class Lineage:
    """The DICOM UIDs that tie a mask to the images it was drawn on. Other formats have none."""

    frame_of_reference: str = ""
    series: tuple[str, ...] = ()
    phases: int = 1
    """How many volumes the image was chosen among."""


@dataclass(frozen=True)
class StoredImage:
    """What the reader of each format hands over: the voxels as the file has them, and where it says they lie."""

    load: Callable[[Sequence[int]], list[sitk.Image]]
    """The 3D volumes with these numbers, counted from 0. Their axes may point anywhere, and may lean."""
    count: int = 1
    header: Mapping[str, str] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)
    b_values: Sequence[float] = ()
    """One for each volume, where they are known."""
    blank: float = 0.0
    """What a stored 0 is read as. It stands in for NaN."""
    levels: np.ndarray | None = None
    """Where slices are unevenly spaced, the place of each along the third axis, in units of the spacing."""
    geometries: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Where the header contradicts itself, each of its matrices by name. The first one is in use."""


def is_dicom(path: Path) -> bool:
    """Whether the file starts like DICOM, whatever its name."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (len(start) == 132 and _starts_with_a_tag(start))


def _starts_with_a_tag(start: bytes) -> bool:
    """Old archives leave out the preamble. Tags are sorted, so the first is an early one of group 2 or 8."""
    group, element, length = struct.unpack_from("<HHL", start)
    has_type = start[4:6] in (b"UL", b"CS", b"OB", b"UI", b"DA")
    return group in (2, 8) and element <= 0x20 and (has_type or (0 < length <= 128 and length % 2 == 0))


def is_zip(path: Path) -> bool:
    """Whether the path names a zip file."""
    return path.suffix.lower() == ".zip" and not path.is_dir()


def is_dicom_source(path: Path) -> bool:
    """Whether the path is read as DICOM: any folder, or a DICOM file."""
    return path.is_dir() or (path.is_file() and is_dicom(path))


def dicom_files(source: Path) -> list[Path]:
    """The file itself, or the DICOM files at any depth of a folder, whatever their names."""
    if not source.is_dir():
        return [source]
    found: list[Path] = []
    for folder, _, names in os.walk(source, onerror=_raise, followlinks=True):
        found += (Path(folder, name) for name in names)
        if len(found) > MAX_FILES_IN_FOLDER:
            raise InputError(f"the folder holds more than the limit of {MAX_FILES_IN_FOLDER:,} files")
    return sorted(path for path in found if path.is_file() and is_dicom(path))


def _raise(error: OSError) -> None:
    raise error


def check_size(*size: int) -> None:
    """Raises `InputError` if a volume of this size has too many voxels."""
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{'×'.join(map(str, size))} voxels is over the limit of {MAX_VOXELS:,}")


def check_shape(shape: Sequence[int]) -> None:
    """Like `check_size`, and also refuses a shape that is not a 3D volume."""
    if len(shape) < 3 or min(shape) < 1:
        raise InputError(f"not a 3D volume: {'×'.join(map(str, shape))} voxels")
    check_size(*shape)


def folded(name: object) -> str:
    """A name in lower case and with single spaces, for comparing."""
    return " ".join(str(name).casefold().split())


def choose_segment(names: Mapping[int, str], wanted: int | str | None) -> int:
    """The number of the structure that `wanted` names or numbers, or of the only one."""
    if not names:
        raise InputError("the mask is empty")
    listed = ", ".join(f"{number} {name!r}" if name else str(number) for number, name in names.items())
    found = [n for n, name in names.items() if wanted is None or folded(wanted) in (str(n), folded(name))]
    if len(found) == 1:
        return found[0]
    if wanted is None:
        raise InputError(f"the mask holds several structures ({listed}); choose one with `segment`")
    if found:
        raise InputError(f"segment {wanted!r} could be more than one of {listed}; choose another name or number")
    raise InputError(f"the mask has no segment {wanted!r}; it holds {listed}")
