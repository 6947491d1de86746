"""The formats other than DICOM, and the files that are read together with the one that the table names."""

import re
from pathlib import Path

from harness.errors import InputError

FORMATS = {
    **dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz"), "Nifti"),
    **dict.fromkeys((".nrrd", ".nhdr"), "Nrrd"),
    **dict.fromkeys((".mha", ".mhd"), "Meta"),
}
MAX_HEADER_BYTES = 1 << 20
HEADER_END = {"Nrrd": rb"\r?\n\r?\n", "Meta": rb"\Z"}
VOXELS_FIELD = {"Nrrd": rb"(?im)^data ?file: (.*)", "Meta": rb"(?m)^\s*ElementDataFile\s*[=:](.*)"}


def ending_of(path: Path) -> str:
    """Empty for a name that none of the formats has."""
    return next((ending for ending in FORMATS if path.name.lower().endswith(ending)), "")


def files_read(path: Path) -> list[Path]:
    """Every file whose bytes decide what `path` is read as."""
    if not ending_of(path):
        return [path]
    return list(dict.fromkeys(filter(None, [*header_and_voxels(path), b_value_file(path)])))


def header_and_voxels(path: Path) -> tuple[Path, Path]:
    """The same file twice, unless the format keeps them apart."""
    ending = ending_of(path)
    if ending.startswith(".hdr"):
        return path, _other_half(path, ".img")
    if ending.startswith(".img"):
        return _other_half(path, ".hdr"), path
    return path, path if FORMATS[ending] == "Nifti" else _named_in_header(path, FORMATS[ending])


def b_value_file(path: Path) -> Path | None:
    """dcm2niix lists the b-values of a NIfTI file beside it."""
    return _beside(path, ".bval") if FORMATS[ending_of(path)] == "Nifti" else None


def _beside(path: Path, *endings: str) -> Path | None:
    stem = path.name[: -len(ending_of(path))]
    candidates = (path.with_name(stem + spelt) for ending in endings for spelt in (ending, ending.upper()))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _other_half(path: Path, ending: str) -> Path:
    if found := _beside(path, ending, f"{ending}.gz"):
        return found
    path.stat()  # A missing file is reported as such.
    raise InputError(f"its {ending} file is missing; keep both files in one folder, under the same name")


def _named_in_header(path: Path, format_name: str) -> Path:
    with path.open("rb") as file:
        header = re.split(HEADER_END[format_name], file.read(MAX_HEADER_BYTES), maxsplit=1)[0]
    field = re.search(VOXELS_FIELD[format_name], header)
    name = field[1].strip().decode(errors="surrogateescape") if field else None
    if name is None or (format_name == "Meta" and name in ("LOCAL", "Local", "local")):
        return path
    if name.startswith("LIST") or "%" in name:
        raise InputError("its voxels are spread over several files; save the image as one file")
    if not (path.parent / name).is_file():
        raise InputError(f"its voxels are in the file {name!r}, which is missing; keep both files in one folder")
    return path.parent / name
