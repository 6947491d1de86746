"""Reads one structure of an RTSTRUCT, as a mask on the image that its contours were drawn on."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from harness.imaging import affines
from harness.imaging.formats.dicom.contours import fill_contours
from harness.imaging.formats.dicom.files import sequence_items
from harness.imaging.formats.segments import SegmentChoice, choose_segment
from harness.imaging.formats.stored_image import Lineage
from harness.imaging.geometry import image_like, physical_to_index


def read_rtstruct(dataset: Dataset, segment: SegmentChoice, grid: sitk.Image) -> tuple[sitk.Image, Lineage]:
    """Reads the structure `segment` as a 0/1 mask on `grid`, and the UIDs of the scan that it was drawn on."""
    contours_by_number = _closed_contours_by_number(dataset)
    drawn_structures = {
        int(structure.ROINumber): structure
        for structure in dataset.StructureSetROISequence
        if contours_by_number.get(int(structure.ROINumber))
    }
    names = {number: str(structure.get("ROIName", "")) for number, structure in drawn_structures.items()}
    chosen_number = choose_segment(names, segment)
    contours = contours_by_number[chosen_number]

    to_index = physical_to_index(grid)
    corners_by_contour = [_corners_as_array_indices(contour, to_index) for contour in contours]
    frame_of_reference = str(drawn_structures[chosen_number].get("ReferencedFrameOfReferenceUID") or "")
    lineage = Lineage(frame_of_reference, _referenced_series(dataset))
    is_xor = any(contour.ContourGeometricType == "CLOSEDPLANAR_XOR" for contour in contours)
    voxels = fill_contours(corners_by_contour, grid.GetSize()[::-1], is_xor=is_xor)
    return image_like(voxels, grid), lineage


def _closed_contours_by_number(dataset: Dataset) -> dict[int, list[Dataset]]:
    """The contours of each structure that enclose an area, which points and open lines do not."""
    contours_by_number = {}
    for structure in sequence_items(dataset, "ROIContourSequence"):
        contours = sequence_items(structure, "ContourSequence")
        number = int(structure.ReferencedROINumber)
        contours_by_number[number] = [contour for contour in contours if "CLOSED" in contour.ContourGeometricType]
    return contours_by_number


def _corners_as_array_indices(contour: Dataset, to_index: np.ndarray) -> np.ndarray:
    """The contour's points as rows of (z, y, x) indices, with fractions."""
    points_mm = np.array(contour.ContourData, float).reshape(int(contour.NumberOfContourPoints), 3)
    return affines.apply(to_index, points_mm)[:, ::-1]


def _referenced_series(dataset: Dataset) -> tuple[str, ...]:
    """The UIDs of all series that the structure set refers to."""
    uids = []
    for frame_of_reference in sequence_items(dataset, "ReferencedFrameOfReferenceSequence"):
        for study in sequence_items(frame_of_reference, "RTReferencedStudySequence"):
            for series in sequence_items(study, "RTReferencedSeriesSequence"):
                uids.append(str(series.SeriesInstanceUID))
    return tuple(uids)
