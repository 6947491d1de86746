"""Images and masks that are still in a zip file."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError
from harness.imaging.formats.companions import files_read, header_and_voxels, known_ending
from harness.imaging.formats.sources import MAX_FILES_IN_FOLDER, dicom_files, is_zip

GIGABYTE = 1 << 30
MAX_UNPACKED_BYTES = 8 * GIGABYTE
_ENCRYPTED_FLAG = 0b1


@contextmanager
def unpacked(path: Path, scratch: Path | None) -> Iterator[Path]:
    """Gives the path to read: `path` itself or, for a zip file, the image in it.

    The content of a zip file lies in a private folder in `scratch` until the block ends.
    """
    if not is_zip(path):
        yield path
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        _unpack(path, Path(folder))
        yield _find_image(Path(folder))


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _is_a_users_file(member)]
            _check_members(members)
            # zipfile keeps every name inside the folder, makes no links, and writes no more than the stated sizes.
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError) as error:
        raise _cannot_unpack(getattr(error, "strerror", None) or str(error)) from None


def _is_a_users_file(member: zipfile.ZipInfo) -> bool:
    """False for a folder, and for the hidden `._` file that macOS adds beside every file."""
    return not member.is_dir() and not Path(member.filename).name.startswith("._")


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    """Raises `InputError` if these files are too many or too large, or cannot all be unpacked."""
    if len(members) > MAX_FILES_IN_FOLDER:
        raise InputError(f"the zip file holds more than the limit of {MAX_FILES_IN_FOLDER:,} files")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(f"unpacked, the zip file is over the limit of {MAX_UNPACKED_BYTES // GIGABYTE} GB")
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise _cannot_unpack("it needs a password")
    if len({member.filename for member in members}) < len(members):
        raise _cannot_unpack("several of its files have the same name")


def _cannot_unpack(cause: str) -> InputError:
    return InputError(f"the zip file cannot be unpacked ({cause}); unpack it yourself and name the folder")


def _find_image(folder: Path) -> Path:
    """The folder itself if it holds DICOM files, else the one image file in it."""
    if dicom_files(folder):
        return folder
    image_files = [path for path in sorted(folder.rglob("*")) if path.is_file() and known_ending(path)]
    # A header and its voxels are two files of one image.
    headers = list(dict.fromkeys(header_and_voxels(path).header for path in image_files))
    if not headers:
        raise InputError("the zip file holds no image; if it holds other archives, unpack it first")
    if len(headers) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in headers)
        raise InputError(f"the zip file holds several images ({names}); unpack it and name one of them")
    [header] = headers
    if not all(path.resolve().is_relative_to(folder.resolve()) for path in files_read(header)):
        raise InputError("the zip file holds a header whose voxels are outside it; put both files into it")
    return header
