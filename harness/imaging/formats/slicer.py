"""3D Slicer's segmentations: NRRD files whose header lists named segments, which may lie in several layers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.segments import SegmentChoice, choose_segment


class _SlicerSegment(NamedTuple):
    """The voxels of this layer that have this label."""

    layer: int
    label: int
    name: str

    def voxels(self, layers: Sequence[np.ndarray]) -> np.ndarray:
        return layers[self.layer] == self.label


def is_slicer_segmentation(header: Mapping[str, str]) -> bool:
    """Whether an NRRD header is that of a 3D Slicer segmentation."""
    return _lists_segment(header, 0)


def slicer_structure(layers: Sequence[np.ndarray], header: Mapping[str, str], choice: SegmentChoice) -> np.ndarray:
    """For each voxel, whether it belongs to the chosen segment. A segment without voxels cannot be chosen."""
    segments = _numbered(_listed_segments(header, len(layers)))
    names = {number: segment.name for number, segment in segments.items() if segment.voxels(layers).any()}
    return segments[choose_segment(names, choice)].voxels(layers)


def _lists_segment(header: Mapping[str, str], index: int) -> bool:
    return f"Segment{index}_ID" in header or f"Segment{index}_Name" in header


def _listed_segments(header: Mapping[str, str], layer_count: int) -> list[_SlicerSegment]:
    segments = []
    index = 0
    while _lists_segment(header, index):
        # Before Slicer 4.11 each segment had a layer to itself, and the header had neither of these two fields.
        layer = int(header.get(f"Segment{index}_Layer", index))
        label = int(header.get(f"Segment{index}_LabelValue", 1))
        if layer >= layer_count:
            raise InputError("the segmentation lacks a layer that its header names; save it again from 3D Slicer")
        segments.append(_SlicerSegment(layer, label, header.get(f"Segment{index}_Name", "")))
        index += 1
    return segments


def _numbered(segments: Sequence[_SlicerSegment]) -> dict[int, _SlicerSegment]:
    """Gives each segment the number by which the user chooses it.

    In the first layer that is its label. Labels start again in each layer, so the other layers count on from there.
    """
    last_number = max((segment.label for segment in segments if segment.layer == 0), default=0)
    by_number = {}
    for segment in segments:
        if segment.layer == 0:
            by_number[segment.label] = segment
        else:
            last_number += 1
            by_number[last_number] = segment
    return by_number
