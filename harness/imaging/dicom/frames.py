"""The 2D frames of DICOM files, and where they lie in the patient."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset

from harness.errors import InputError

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
    "ReferencedSegmentNumber": "SegmentIdentificationSequence",
}


@dataclass(frozen=True, eq=False)
class Frame:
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
        return all(self.get(key) for key in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))

    @cached_property
    def position(self) -> np.ndarray:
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
        return int(self.header.Rows), int(self.header.Columns)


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
    return pydicom.dcmread(path, stop_before_pixels=True)


def frames_of(path: Path, name: str, header: Dataset) -> list[Frame]:
    """Empty where the file lacks a position for each frame, as screenshots and reports do."""
    count = len(header.get("PerFrameFunctionalGroupsSequence") or []) or 1
    if "Rows" not in header or header.get("SamplesPerPixel") != 1 or count != int(header.get("NumberOfFrames") or 1):
        return []
    frames = [Frame(path, name, header, index) for index in range(count)]
    return frames if all(frame.is_placed for frame in frames) else []


def same_plane(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.allclose(first, second, rtol=0, atol=1e-3))


def heights(frames: Sequence[Frame], normal: np.ndarray | None = None) -> np.ndarray:
    """Millimetres along the normal."""
    return np.array([frame.position for frame in frames]) @ (frames[0].axes[2] if normal is None else normal)


def check_upright(frames: Sequence[Frame]) -> None:
    """A sheared stack has no place on a voxel grid; read as if it had, it would distort every shape."""
    offsets = np.array([frame.position - frames[0].position for frame in frames]) @ frames[0].axes.T
    sideways, length = np.linalg.norm(offsets[:, :2], axis=1).max(), np.ptp(offsets[:, 2])
    if sideways > 2 * ROUNDING_MM + 1e-3 * length:
        raise InputError(
            f"the slices are shifted sideways by up to {sideways:.1f} mm, as by a gantry tilt of "
            f"{np.degrees(np.arctan2(sideways, length)):.1f}°; export an untilted reconstruction, or correct the tilt "
            "in 3D Slicer or dcm2niix and save NIfTI"
        )


def place(voxels: np.ndarray, lowest: Frame, step: float) -> sitk.Image:
    """With NIfTI's single precision, so that a scan and its converted copy get the same grid."""
    between_rows, between_columns = lowest.get("PixelSpacing")
    image = sitk.GetImageFromArray(voxels)
    image.SetOrigin(lowest.position.astype(np.float32).tolist())
    image.SetSpacing(np.array([between_columns, between_rows, step], np.float32).tolist())
    image.SetDirection(lowest.axes.T.astype(np.float32).ravel().tolist())
    return image
