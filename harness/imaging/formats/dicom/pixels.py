"""The stored pixels of a DICOM file's frames, however they are compressed."""

import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels

from harness.imaging.formats.dicom.files import read_dataset
from harness.imaging.formats.dicom.frames import Frame

DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
"""The transfer syntax Deflated Image Frame Compression, which pydicom 3.0 does not know."""
BITS_IN_BYTE = 8
_WITHOUT_ZLIB_HEADER = -zlib.MAX_WBITS


def decode_frames(frames: Sequence[Frame]) -> Iterator[np.ndarray]:
    """Gives the stored pixels of each frame, before any rescaling. All frames must be of the same file."""
    path = frames[0].path
    header = frames[0].header
    indices = [frame.index for frame in frames]
    syntax = header.file_meta.TransferSyntaxUID

    if syntax == DEFLATED_FRAMES:
        return _inflate_frames(read_dataset(path), indices)
    if header.BitsAllocated == 1 and not syntax.is_compressed:
        packed_bits = read_dataset(path).PixelData
        return (_unpack_bits(packed_bits, frame.index, frame.shape) for frame in frames)
    if syntax == uid.JPEGExtended12Bit and header.BitsStored > BITS_IN_BYTE:
        # pydicom does not pass this syntax to GDCM, although GDCM can decode it. So the syntax is given another name.
        # That does no harm, since GDCM reads the kind of JPEG from the data itself.
        dataset = read_dataset(path)
        dataset.file_meta.TransferSyntaxUID = uid.JPEGLossless
        return iter_pixels(dataset, indices=indices, decoding_plugin="gdcm")
    can_read_single_frames = header.preamble is not None and not syntax.is_deflated
    return iter_pixels(path if can_read_single_frames else read_dataset(path), indices=indices)


def _inflate_frames(dataset: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Decodes frames that were each compressed with deflate."""
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    compressed_frames = list(generate_frames(dataset.PixelData, number_of_frames=frame_count))
    shape = (dataset.Rows, dataset.Columns)
    frame_bytes = math.ceil(math.prod(shape) * dataset.BitsAllocated / BITS_IN_BYTE)
    for index in indices:
        decompressor = zlib.decompressobj(wbits=_WITHOUT_ZLIB_HEADER)
        raw = decompressor.decompress(compressed_frames[index], max_length=frame_bytes)
        if dataset.BitsAllocated == 1:
            yield _unpack_bits(raw, 0, shape)
        else:
            yield _as_integers(raw, dataset).reshape(shape)


def _as_integers(raw: bytes, dataset: Dataset) -> np.ndarray:
    """Reads uncompressed little-endian pixels of the type that the dataset states."""
    signed_or_unsigned = "i" if dataset.PixelRepresentation else "u"
    pixels = np.frombuffer(raw, f"<{signed_or_unsigned}{dataset.BitsAllocated // BITS_IN_BYTE}")
    # Shifting up and down again clears the high bits that are not used, and keeps the sign.
    unused_bits = dataset.BitsAllocated - dataset.BitsStored
    return (pixels << unused_bits) >> unused_bits


def _unpack_bits(packed: bytes, frame_index: int, shape: tuple[int, int]) -> np.ndarray:
    """Reads one frame of one-bit pixels. Frames follow each other without padding, so one may start inside a byte."""
    pixel_count = math.prod(shape)
    first_byte, bits_to_skip = divmod(frame_index * pixel_count, BITS_IN_BYTE)
    byte_count = math.ceil((bits_to_skip + pixel_count) / BITS_IN_BYTE)
    frame_bytes = np.frombuffer(packed, np.uint8)[first_byte : first_byte + byte_count]
    bits = np.unpackbits(frame_bytes, bitorder="little")
    return bits[bits_to_skip : bits_to_skip + pixel_count].reshape(shape)
