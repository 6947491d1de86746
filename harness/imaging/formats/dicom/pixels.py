"""The stored pixels of a DICOM file's frames, however they are compressed."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels

from harness.imaging.formats.dicom.frames import Frame, read_file

DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"  # Deflated Image Frame Compression, which pydicom 3.0 does not know


def planes(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """`frames` are of one file."""
    first, indices = frames[0], [frame.index for frame in frames]
    syntax = first.header.file_meta.TransferSyntaxUID
    if syntax == DEFLATED_FRAMES:
        return _inflated(read_file(first.path), indices)
    if first.header.BitsAllocated == 1 and not syntax.is_compressed:
        packed = read_file(first.path).PixelData
        return (_bits(packed, index, first.shape) for index in indices)
    if syntax == uid.JPEGExtended12Bit and first.header.BitsStored > 8:
        # pydicom keeps this syntax from GDCM, which takes the kind of JPEG from the data itself and does decode it.
        file = read_file(first.path)
        file.file_meta.TransferSyntaxUID = uid.JPEGLossless
        return iter_pixels(file, indices=indices, decoding_plugin="gdcm")
    in_place = first.header.preamble is not None and not syntax.is_deflated
    return iter_pixels(first.path if in_place else read_file(first.path), indices=indices)


def _inflated(file: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    packed = list(generate_frames(file.PixelData, number_of_frames=int(file.get("NumberOfFrames") or 1)))
    shape = (file.Rows, file.Columns)
    for index in indices:
        raw = zlib.decompressobj(wbits=-15).decompress(packed[index], -(-shape[0] * shape[1] * file.BitsAllocated // 8))
        if file.BitsAllocated == 1:
            yield _bits(raw, 0, shape)
        else:
            unused = file.BitsAllocated - file.BitsStored
            kind = f"<{'i' if file.PixelRepresentation else 'u'}{file.BitsAllocated // 8}"
            yield np.frombuffer(raw, kind).reshape(shape) << unused >> unused


def _bits(packed: bytes, index: int, shape: tuple[int, int]) -> np.ndarray:
    """One-bit frames follow each other without padding, so one may start in the middle of a byte."""
    count = shape[0] * shape[1]
    start, skip = divmod(index * count, 8)
    unpacked = np.unpackbits(np.frombuffer(packed, np.uint8)[start : start + count // 8 + 2], bitorder="little")
    return unpacked[skip : skip + count].reshape(shape)
