"""Images and masks that are still in a zip file."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError
from harness.imaging.formats.companions import ending_of, files_read, header_and_voxels
from harness.imaging.formats.sources import MAX_FILES_IN_FOLDER, dicom_files, is_zip

MAX_UNPACKED_BYTES = 8 << 30


@contextmanager
def unpacked(path: Path, scratch: Path | None) -> Iterator[Path]:
    """What to read in place of `path`. A zip file's content lies in a private folder in `scratch` meanwhile."""
    if not is_zip(path):
        yield path
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        _unpack(path, Path(folder))
        yield _content(Path(folder))


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden twin of every file.
            members = [m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith("._")]
            _check(members)
            # zipfile keeps every name inside the folder, makes no links, and writes no more than the stated sizes.
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"the zip file cannot be unpacked ({cause}); unpack it yourself and name the folder") from None


def _check(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_FILES_IN_FOLDER:
        raise InputError(f"the zip file holds more than the limit of {MAX_FILES_IN_FOLDER:,} files")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise InputError(f"unpacked, the zip file is over the limit of {MAX_UNPACKED_BYTES >> 30} GB")
    if any(member.flag_bits & 1 for member in members):
        raise ValueError("it needs a password")
    if len({member.filename for member in members}) < len(members):
        raise ValueError("several of its files have the same name")


def _content(folder: Path) -> Path:
    """The folder if it holds DICOM files, else the one image file in it."""
    if dicom_files(folder):
        return folder
    named = [path for path in sorted(folder.rglob("*")) if path.is_file() and ending_of(path)]
    headers = list(dict.fromkeys(header_and_voxels(path)[0] for path in named))
    if not headers:
        raise InputError("the zip file holds no image; if it holds other archives, unpack it first")
    if len(headers) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in headers)
        raise InputError(f"the zip file holds several images ({names}); unpack it and name one of them")
    if not all(path.resolve().is_relative_to(folder.resolve()) for path in files_read(headers[0])):
        raise InputError("the zip file holds a header whose voxels are outside it; put both files into it")
    return headers[0]
