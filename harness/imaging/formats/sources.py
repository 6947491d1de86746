"""What a path in the user's table names: DICOM, a zip file or another file, and which volume in it.

This module loads no imaging library, so the main process, which reads no voxels, may import it.
"""

import os
import struct
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError

MAX_FILES_IN_FOLDER = 100_000
MAX_SHARE_OUTSIDE = 0.05
"""The share of a lesion that may lie outside an image. Resampling can move voxels at the image's edge past it."""
SWAPPED_COLUMNS_HINT = "are the image and mask columns swapped?"
"""Ends the message about an image that looks like a mask, or a mask that looks like an image."""

_PREAMBLE_BYTES = 128
_DICOM_MAGIC = b"DICM"
# What the first data element of a DICOM file can look like. Tags are sorted, so it is an early one of group 2 or 8.
_FIRST_GROUPS = (2, 8)
_HIGHEST_FIRST_ELEMENT = 0x20
_FIRST_VALUE_REPRESENTATIONS = (b"UL", b"CS", b"OB", b"UI", b"DA")
_LONGEST_FIRST_VALUE = 128


@dataclass(frozen=True)
class VolumeSelector:
    """Which volume is meant, where a file or folder holds several. `phase` and `echo` count from 1."""

    modality: str | None = None
    series: str | None = None
    phase: int | None = None
    echo: int | None = None


def is_dicom(path: Path) -> bool:
    """Whether the file starts like DICOM, whatever its name."""
    length_with_magic = _PREAMBLE_BYTES + len(_DICOM_MAGIC)
    with path.open("rb") as file:
        start = file.read(length_with_magic)
    if len(start) < length_with_magic:
        return False
    return start.endswith(_DICOM_MAGIC) or _starts_with_a_tag(start)


def _starts_with_a_tag(start: bytes) -> bool:
    """Whether these bytes look like DICOM without a preamble, which old archives leave out."""
    group, element, length = struct.unpack_from("<HHL", start)
    if group not in _FIRST_GROUPS or element > _HIGHEST_FIRST_ELEMENT:
        return False
    # After the tag comes either the type of its value (explicit encoding) or the value's length (implicit).
    is_explicit = start[4:6] in _FIRST_VALUE_REPRESENTATIONS
    is_implicit = 0 < length <= _LONGEST_FIRST_VALUE and length % 2 == 0
    return is_explicit or is_implicit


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
    paths: list[Path] = []
    for folder, _, file_names in os.walk(source, onerror=_raise, followlinks=True):
        paths.extend(Path(folder, name) for name in file_names)
        if len(paths) > MAX_FILES_IN_FOLDER:
            raise InputError(f"the folder holds more than the limit of {MAX_FILES_IN_FOLDER:,} files")
    return sorted(path for path in paths if path.is_file() and is_dicom(path))


def _raise(error: OSError) -> None:
    """Keeps `os.walk` from silently skipping a folder that it cannot read."""
    raise error
