"""The 2D frames of DICOM files, where they lie in the patient, and how they were acquired."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DA, TM

from harness.errors import InputError
from harness.imaging.formats.dicom.files import sequence_items

SAME_PLACE_MM = 0.02
"""Two frames that are closer than this lie in the same place."""
ROUNDING_MM = 0.11
"""Some scanners round positions to a tenth of a millimetre."""

FUNCTIONAL_GROUP_BY_KEYWORD = {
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
"""Where an enhanced (multi-frame) file keeps what a classic one has at its top level: PS3.3, C.7.6.16."""


class PrivateTag(NamedTuple):
    """A manufacturer's own attribute, as pydicom's dictionary names it."""

    group: int
    element: int
    creator: str


PRIVATE_B_VALUE_TAGS = (
    PrivateTag(0x0019, 0x0C, "SIEMENS MR HEADER"),
    PrivateTag(0x0043, 0x39, "GEMS_PARM_01"),
    PrivateTag(0x2001, 0x03, "Philips Imaging DD 001"),
)
"""Older scanners have the b-value only in one of these."""
GE_B_VALUE_OFFSET = 1e9
"""GE adds this to the b-value in some series."""
_DATE_LENGTH = len("YYYYMMDD")


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. A classic DICOM file holds one, and an enhanced file holds many."""

    path: Path
    file_name: str
    """What messages call the file."""
    header: Dataset
    index: int
    """Its position among the frames of its file, counted from 0."""

    def get(self, *keywords: str) -> Any:
        """The value of the first of these attributes that has one, or None."""
        for keyword in keywords:
            for dataset in self._datasets_to_search(keyword):
                value = dataset.get(keyword)
                if value not in (None, ""):
                    return value
        return None

    def _datasets_to_search(self, keyword: str) -> list[Dataset]:
        """The frame's own functional group, then the group that all frames share, then the file's top level."""
        datasets = []
        if group_keyword := FUNCTIONAL_GROUP_BY_KEYWORD.get(keyword):
            if groups_by_frame := self.header.get("PerFrameFunctionalGroupsSequence"):
                datasets += sequence_items(groups_by_frame[self.index], group_keyword)
            for shared_groups in sequence_items(self.header, "SharedFunctionalGroupsSequence"):
                datasets += sequence_items(shared_groups, group_keyword)
        return [*datasets, self.header]

    @cached_property
    def has_geometry(self) -> bool:
        """Whether the frame has a position, an orientation and a pixel size."""
        position = self.get("ImagePositionPatient")
        orientation = self.get("ImageOrientationPatient")
        pixel_spacing = self.get("PixelSpacing")
        # Some scanners fill these tags of a screenshot with zeros.
        return bool(position) and _has_non_zero(orientation) and _has_non_zero(pixel_spacing)

    @cached_property
    def position(self) -> np.ndarray:
        """The centre of the first pixel, in LPS millimetres."""
        return np.array(self.get("ImagePositionPatient"), float)

    @cached_property
    def axes(self) -> np.ndarray:
        """The directions of x, y and the normal, as rows of length 1."""
        x, y = np.array(self.get("ImageOrientationPatient"), float).reshape(2, 3)
        axes = np.array([x, y, np.cross(x, y)])
        if not np.allclose(axes @ axes.T, np.eye(3), atol=0.01):
            raise InputError(f"{self.file_name} has an impossible orientation")
        return axes / np.linalg.norm(axes, axis=1, keepdims=True)

    @property
    def normal(self) -> np.ndarray:
        return self.axes[2]

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return int(self.header.Rows), int(self.header.Columns)

    def stacks_with(self, other: "Frame") -> bool:
        """Whether the two agree in orientation, pixel size and shape, as the frames of one volume do."""
        return bool(np.allclose(self._in_plane_geometry, other._in_plane_geometry, rtol=0, atol=1e-3))

    @cached_property
    def _in_plane_geometry(self) -> np.ndarray:
        return np.array([*self.axes[:2].ravel(), *self.get("PixelSpacing"), *self.shape], float)

    def b_value(self) -> float | None:
        """The b-value of a diffusion image, and None for any other image."""
        if self.get("Modality") != "MR":
            return None
        standard_value = self.get("DiffusionBValue")
        if standard_value is not None:
            return float(standard_value)
        for tag in PRIVATE_B_VALUE_TAGS:
            with suppress(KeyError, ValueError, TypeError, IndexError):
                private_values = np.ravel(self.header.get_private_item(tag.group, tag.element, tag.creator).value)
                return float(private_values[0]) % GE_B_VALUE_OFFSET
        return None

    def acquisition_seconds(self) -> float:
        """When the frame was acquired, in seconds from a fixed day. Raises `ValueError` if the file does not say."""
        date_text, time_text = self._acquisition_date_and_time()
        time = TM(time_text)
        if time is None:
            raise ValueError("no time")
        days = (DA(date_text) or date.min).toordinal()
        minutes = (days * 24 + time.hour) * 60 + time.minute
        return minutes * 60 + time.second + time.microsecond / 1e6

    def _acquisition_date_and_time(self) -> tuple[str, str]:
        """Both as DICOM writes them, and without a time zone. Either may be empty."""
        date_text = str(self.get("AcquisitionDate") or "")
        time_text = str(self.get("AcquisitionTime") or "")
        date_time = self.get("FrameAcquisitionDateTime")
        if not date_time and not time_text:
            date_time = self.get("AcquisitionDateTime")
        if not date_time:
            return date_text, time_text
        date_text = str(date_time)[:_DATE_LENGTH]
        time_with_zone = str(date_time)[_DATE_LENGTH:]
        return date_text, re.split("[+-]", time_with_zone)[0]


def _has_non_zero(values: Sequence[float] | None) -> bool:
    return bool(values and np.any(np.array(values, float)))


def frames_of(path: Path, file_name: str, header: Dataset) -> list[Frame]:
    """The frames of a grey-scale file. Empty if it lacks a position for each frame, as screenshots and reports do."""
    frame_count = len(sequence_items(header, "PerFrameFunctionalGroupsSequence")) or 1
    is_grey_image = "Rows" in header and header.get("SamplesPerPixel") == 1
    if not is_grey_image or frame_count != int(header.get("NumberOfFrames") or 1):
        return []
    frames = [Frame(path, file_name, header, index) for index in range(frame_count)]
    return frames if all(frame.has_geometry for frame in frames) else []


def heights(frames: Sequence[Frame], normal: np.ndarray | None = None) -> np.ndarray:
    """Each frame's position along a normal, in millimetres. By default that is the normal of the first frame."""
    positions = np.array([frame.position for frame in frames])
    return positions @ (frames[0].normal if normal is None else normal)
