"""The formats other than DICOM, and the files that are read together with the one that the table names."""

import re
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError


class FileFormat(Enum):
    """A format other than DICOM. Its value is the name of ITK's reader for it."""

    NIFTI = "NiftiImageIO"
    NRRD = "NrrdImageIO"
    METAIMAGE = "MetaImageIO"


class HeaderAndVoxels(NamedTuple):
    """The two files of an image. They are the same file, unless the format keeps them apart."""

    header: Path
    voxels: Path


FORMAT_BY_ENDING = {
    ".nii": FileFormat.NIFTI,
    ".nii.gz": FileFormat.NIFTI,
    ".hdr": FileFormat.NIFTI,
    ".hdr.gz": FileFormat.NIFTI,
    ".img": FileFormat.NIFTI,
    ".img.gz": FileFormat.NIFTI,
    ".nrrd": FileFormat.NRRD,
    ".nhdr": FileFormat.NRRD,
    ".mha": FileFormat.METAIMAGE,
    ".mhd": FileFormat.METAIMAGE,
}
MAX_HEADER_BYTES = 1 << 20

_NRRD_HEADER_END = rb"\r?\n\r?\n"
_NRRD_DATA_FILE = rb"(?im)^data ?file: (.*)"
_METAIMAGE_DATA_FILE = rb"(?m)^\s*ElementDataFile\s*[=:](.*)"
_METAIMAGE_NAMES_FOR_SAME_FILE = ("LOCAL", "Local", "local")


def known_ending(path: Path) -> str:
    """The ending of the file's name, such as `.nii.gz`, in lower case. Empty if it is that of none of the formats."""
    name = path.name.lower()
    return next((ending for ending in FORMAT_BY_ENDING if name.endswith(ending)), "")


def format_of(path: Path) -> FileFormat | None:
    """The format that the file's name indicates."""
    return FORMAT_BY_ENDING.get(known_ending(path))


def files_read(path: Path) -> list[Path]:
    """Every file whose bytes decide what `path` is read as."""
    if format_of(path) is None:
        return [path]
    header, voxels = header_and_voxels(path)
    files = [header]
    if voxels != header:
        files.append(voxels)
    if b_values := b_value_file(path):
        files.append(b_values)
    return files


def header_and_voxels(path: Path) -> HeaderAndVoxels:
    """Finds both files of the image that `path` is a part of. Raises `InputError` if the other one is missing."""
    ending = known_ending(path)
    if ending.startswith(".hdr"):
        return HeaderAndVoxels(path, _other_file_of_pair(path, ".img"))
    if ending.startswith(".img"):
        return HeaderAndVoxels(_other_file_of_pair(path, ".hdr"), path)
    if format_of(path) is FileFormat.NIFTI:
        return HeaderAndVoxels(path, path)
    return HeaderAndVoxels(path, _voxels_file_of_header(path))


def b_value_file(path: Path) -> Path | None:
    """The file in which dcm2niix lists the b-values of a NIfTI file, if there is one beside it."""
    if format_of(path) is not FileFormat.NIFTI:
        return None
    return _sibling(path, ".bval")


def _sibling(path: Path, ending: str) -> Path | None:
    """The file with the same name and this other ending, in lower or in upper case, if there is one."""
    stem = path.name[: -len(known_ending(path))]
    for spelling in (ending, ending.upper()):
        candidate = path.with_name(stem + spelling)
        if candidate.is_file():
            return candidate
    return None


def _other_file_of_pair(path: Path, ending: str) -> Path:
    """The `.img` file of a `.hdr` file, or the other way round. It may be compressed."""
    if other := _sibling(path, ending) or _sibling(path, f"{ending}.gz"):
        return other
    path.stat()  # If `path` itself is missing, this reports that instead.
    raise InputError(f"its {ending} file is missing; keep both files in one folder, under the same name")


def _voxels_file_of_header(path: Path) -> Path:
    """The file that holds the voxels of an NRRD or MetaImage header. That may be the header's own file."""
    name = _data_file_name(path)
    if name is None:
        return path
    if name.startswith("LIST") or "%" in name:
        raise InputError("its voxels are spread over several files; save the image as one file")
    if not (path.parent / name).is_file():
        raise InputError(f"its voxels are in the file {name!r}, which is missing; keep both files in one folder")
    return path.parent / name


def _data_file_name(path: Path) -> str | None:
    """What an NRRD or MetaImage header gives as the name of its data file. None if the voxels follow the header."""
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    if format_of(path) is FileFormat.NRRD:
        header = re.split(_NRRD_HEADER_END, start, maxsplit=1)[0]
        return _field_value(_NRRD_DATA_FILE, header)
    name = _field_value(_METAIMAGE_DATA_FILE, start)
    return None if name in _METAIMAGE_NAMES_FOR_SAME_FILE else name


def _field_value(pattern: bytes, header: bytes) -> str | None:
    match = re.search(pattern, header)
    return match[1].strip().decode(errors="surrogateescape") if match else None
