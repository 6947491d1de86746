"""The 2D frames of DICOM files, where they lie in the patient, and how they were acquired."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.valuerep import DA, TM

from harness.errors import InputError
from harness.imaging.geometry import placed

SAME_PLACE_MM = 0.02
# Some scanners round positions to a tenth of a millimetre.
ROUNDING_MM = 0.11

# Where an enhanced (multi-frame) file keeps what a classic one has at its top level: PS3.3, C.7.6.16.
GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "EffectiveEchoTime": "MREchoSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "FrameType": "MRImageFrameTypeSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "FrameAcquisitionNumber": "FrameContentSequence",
    "FrameAcquisitionDateTime": "FrameContentSequence",
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}
# Older scanners have the b-value in a private tag only: group, element and owner, as in pydicom's dictionary.
PRIVATE_B_VALUES = (
    (0x0019, 0x0C, "SIEMENS MR HEADER"),
    (0x0043, 0x39, "GEMS_PARM_01"),
    (0x2001, 0x03, "Philips Imaging DD 001"),
)
GE_OFFSET = 1e9  # which GE adds to the b-value in some series


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. A classic DICOM file holds one, and an enhanced file holds many."""

    path: Path
    name: str
    """The file as the user knows it."""
    header: Dataset
    index: int

    def get(self, *keywords: str) -> Any:
        """The first of these attributes that has a value, from the frame's own groups before the file's."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        groups = [*([own[self.index]] if own else []), *shared]
        for keyword in keywords:
            items = [item for group in groups if keyword in GROUPS for item in group.get(GROUPS[keyword]) or []]
            for item in (*items, self.header):
                if item.get(keyword) not in (None, ""):
                    return item.get(keyword)
        return None

    @cached_property
    def is_placed(self) -> bool:
        """Some scanners fill these tags of a screenshot with zeros."""
        position, *others = map(self.get, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
        return bool(position) and all(values and np.any(np.array(values, float)) for values in others)

    @cached_property
    def position(self) -> np.ndarray:
        """The centre of the first pixel, in LPS millimetres."""
        return np.array(self.get("ImagePositionPatient"), float)

    @cached_property
    def axes(self) -> np.ndarray:
        """As rows: the directions of x, y and the normal."""
        x, y = np.array(self.get("ImageOrientationPatient"), float).reshape(2, 3)
        axes = np.array([x, y, np.cross(x, y)])
        if not np.allclose(axes @ axes.T, np.eye(3), atol=0.01):
            raise InputError(f"{self.name} has an impossible orientation")
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)

    @cached_property
    def plane(self) -> np.ndarray:
        """What the frames of one volume share."""
        return np.array([*self.axes[:2].ravel(), *self.get("PixelSpacing"), *self.shape], float)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return int(self.header.Rows), int(self.header.Columns)

    def b_value(self) -> float | None:
        """None unless this is a diffusion image."""
        if self.get("Modality") != "MR":
            return None
        if (stated := self.get("DiffusionBValue")) is not None:
            return float(stated)
        for tag in PRIVATE_B_VALUES:
            with suppress(KeyError, ValueError, TypeError, IndexError):
                return float(np.ravel(self.header.get_private_item(*tag).value)[0]) % GE_OFFSET
        return None

    def seconds(self) -> float:
        """When the frame was acquired. Raises ValueError where the file does not say."""
        day, clock = self.get("AcquisitionDate"), self.get("AcquisitionTime")
        if moment := self.get("FrameAcquisitionDateTime") or (not clock and self.get("AcquisitionDateTime")):
            day, clock = str(moment)[:8], str(moment)[8:].partition("+")[0].partition("-")[0]
        time = TM(str(clock or ""))
        if time is None:
            raise ValueError("no time")
        days = (DA(str(day or "")) or date.min).toordinal()
        return ((days * 24 + time.hour) * 60 + time.minute) * 60 + time.second + time.microsecond / 1e6


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """pydicom parses lazily, and meets a damaged file with whichever error comes first."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{name} is damaged, or DICOM of a kind that cannot be read ({cause})") from None


def read_header(path: Path) -> Dataset:
    """Reads a DICOM file without its pixels."""
    return read_file(path, stop_before_pixels=True)


def read_file(path: Path, *, stop_before_pixels: bool = False) -> Dataset:
    """Also without a preamble and a file header, where pydicom tells the encoding from the first tag."""
    file = pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)
    if "TransferSyntaxUID" not in file.file_meta:
        is_implicit = file.original_encoding[0]
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        file.preamble = None
    return file


def frames_of(path: Path, name: str, header: Dataset) -> list[Frame]:
    """Empty where the file lacks a position for each frame, as screenshots and reports do."""
    count = len(header.get("PerFrameFunctionalGroupsSequence") or []) or 1
    if "Rows" not in header or header.get("SamplesPerPixel") != 1 or count != int(header.get("NumberOfFrames") or 1):
        return []
    frames = [Frame(path, name, header, index) for index in range(count)]
    return frames if all(frame.is_placed for frame in frames) else []


def same_plane(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two values of `Frame.plane` agree in orientation, pixel size and shape."""
    return bool(np.allclose(first, second, rtol=0, atol=1e-3))


def heights(frames: Sequence[Frame], normal: np.ndarray | None = None) -> np.ndarray:
    """Millimetres along the normal."""
    return np.array([frame.position for frame in frames]) @ (frames[0].axes[2] if normal is None else normal)


def as_volume(voxels: np.ndarray, frames: Sequence[Frame], step: float) -> sitk.Image:
    """Placed with NIfTI's single precision, so that a scan and its converted copy get the same grid."""
    lowest = frames[int(heights(frames).argmin())]
    between_rows, between_columns = lowest.get("PixelSpacing")
    axes, lean = lowest.axes.copy(), _lean(frames, lowest)
    if lean.any():
        stretch = np.hypot(1, np.linalg.norm(lean))
        axes[2], step = (axes[2] + lean @ axes[:2]) / stretch, step * stretch
    origin = lowest.position.astype(np.float32).tolist()
    spacing = np.array([between_columns, between_rows, step], np.float32).tolist()
    return placed(sitk.GetImageFromArray(voxels), origin, spacing, axes.T.astype(np.float32).ravel().tolist())


def _lean(frames: Sequence[Frame], lowest: Frame) -> np.ndarray:
    """How far the slices move in x and y for each millimetre of height, as they do with a tilted gantry."""
    offsets = np.array([frame.position - lowest.position for frame in frames]) @ lowest.axes.T
    sideways, top = offsets[:, :2], offsets[offsets[:, 2].argmax()]
    tolerance = 2 * ROUNDING_MM + 1e-3 * top[2]
    if np.linalg.norm(sideways, axis=1).max() <= tolerance:
        return np.zeros(2)
    lean = top[:2] / max(top[2], SAME_PLACE_MM)
    off_line = np.linalg.norm(sideways - offsets[:, 2:] * lean, axis=1)
    if off_line.max() > tolerance:
        raise InputError(
            f"the slices are not one stack: {frames[int(off_line.argmax())].name} lies {off_line.max():.1f} mm to the "
            "side of the others; export the series again"
        )
    return lean
