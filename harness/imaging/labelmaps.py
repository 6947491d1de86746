"""One structure out of a label map, or out of the layers of a 3D Slicer segmentation."""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from harness.errors import InputError
from harness.imaging.sources import SWAPPED, choose_segment

MAX_STRUCTURES_TO_LIST = 20
MAX_STRUCTURES = 200
"""Whole-body atlases have over a hundred; more values than this are an image."""


def is_slicer(header: Mapping[str, str]) -> bool:
    return "Segment0_ID" in header or "Segment0_Name" in header


def plain_structure(voxels: np.ndarray, segment: int | str | None) -> np.ndarray:
    values = np.unique(voxels[voxels != 0])
    if values.size > (MAX_STRUCTURES_TO_LIST if segment is None else MAX_STRUCTURES):
        raise InputError(f"the mask holds {values.size} different values; {SWAPPED}")
    if 2 * np.count_nonzero(voxels < 0) > voxels.size:
        raise InputError(f"the mask's background seems to be {values[0]:g}; save it with 0 outside the lesion")
    if values.size == 1 and not str(segment).isdecimal():  # This format has no names to check.
        return voxels != 0
    if (values != np.rint(values)).any():
        raise InputError("the mask holds fractions, as after interpolation; save it with whole numbers")
    return voxels == choose_segment(dict.fromkeys(map(int, values), ""), segment)


def slicer_structure(voxels: np.ndarray, header: Mapping[str, str], segment: int | str | None) -> np.ndarray:
    """`voxels` has its layers last, if any. Label values start again in each layer, so later layers count on."""
    layers = voxels if voxels.ndim == 4 else voxels[..., None]
    found = []
    for i in takewhile(lambda i: f"Segment{i}_ID" in header or f"Segment{i}_Name" in header, count()):
        # Before Slicer 4.11 each segment had a layer to itself, and neither field.
        layer, value = int(header.get(f"Segment{i}_Layer", i)), int(header.get(f"Segment{i}_LabelValue", 1))
        if layer >= layers.shape[-1]:
            raise InputError("the segmentation lacks a layer that its header names; save it again from 3D Slicer")
        found.append((layer, value, header.get(f"Segment{i}_Name", "")))
    later = count(max((value for layer, value, _ in found if not layer), default=0) + 1)
    numbered = {next(later) if layer else value: (layer, value, name) for layer, value, name in found}
    drawn = {n: name for n, (layer, value, name) in numbered.items() if (layers[..., layer] == value).any()}
    layer, value, _ = numbered[choose_segment(drawn, segment)]
    return layers[..., layer] == value
