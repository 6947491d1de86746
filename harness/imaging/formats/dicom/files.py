"""Opens DICOM files with pydicom, and reports those that are damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pydicom
from pydicom import Dataset, uid

from harness.errors import InputError

MASK_MODALITIES = ("SEG", "RTSTRUCT")
MAX_CHARACTERS_OF_A_CAUSE = 200


@contextmanager
def reporting_damage(file_name: str) -> Iterator[None]:
    """Turns any error inside the block into an `InputError` which says that this file is damaged.

    pydicom parses lazily, so a damaged file can raise any kind of error, at any later access.
    """
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:MAX_CHARACTERS_OF_A_CAUSE]
        raise InputError(f"{file_name} is damaged, or DICOM of a kind that cannot be read ({cause})") from None


def read_header(path: Path) -> Dataset:
    """Reads a DICOM file without its pixels."""
    return read_dataset(path, stop_before_pixels=True)


def read_dataset(path: Path, *, stop_before_pixels: bool = False) -> Dataset:
    """Reads a DICOM file, even one without a preamble and a file header."""
    dataset = pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        # pydicom has worked out the encoding from the first tag.
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        dataset.preamble = None
    return dataset


def sequence_items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """The items of a sequence that may be absent or empty."""
    return list(dataset.get(keyword) or ())
