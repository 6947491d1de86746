"""One structure out of a label map, a soft or one-hot mask, or the layers of a 3D Slicer segmentation."""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.soft_masks import full_value
from harness.imaging.formats.sources import SWAPPED, choose_segment

MAX_STRUCTURES_TO_LIST = 20
MAX_STRUCTURES = 200
"""Whole-body atlases have over a hundred; more values than this are an image."""
MAX_THIN_STRUCTURES = 3
MAX_SCALING_ERROR = 0.05


def is_slicer(header: Mapping[str, str]) -> bool:
    """Whether an NRRD header is that of a 3D Slicer segmentation."""
    return "Segment0_ID" in header or "Segment0_Name" in header


def structure(
    layers: Sequence[np.ndarray], header: Mapping[str, str], segment: int | str | None
) -> tuple[np.ndarray, bool]:
    """The voxels inside, and whether a soft mask was cut at half to find them."""
    if is_slicer(header):
        return _slicer_structure(layers, header, segment), False
    if len(layers) > 1:
        return _plain_structure(_one_hot_layer(layers, segment), None)
    return _plain_structure(layers[0], segment)


def _plain_structure(voxels: np.ndarray, segment: int | str | None) -> tuple[np.ndarray, bool]:
    values = np.unique(voxels[voxels != 0])
    if _are_scaled_labels(voxels, values):
        voxels, values = np.rint(voxels), np.setdiff1d(np.rint(values), [0])
    number = int(str(segment)) if str(segment).isdecimal() else None
    # A label that is one voxel thick looks like a blurred edge, but only a label is asked for by its value.
    names_a_thin_label = values.size <= MAX_THIN_STRUCTURES and number in values[:-1].tolist()
    if values.size and not names_a_thin_label and (top := full_value(voxels, values)):
        if number not in (None, 1, round(top)):
            raise InputError(f"the mask has no segment {segment!r}; it is one structure, blurred from 0 to {top:g}")
        if values[-1] <= top / 2:
            raise InputError(f"the mask is empty: it runs from 0 to {top:g}, and no voxel is above half of that")
        return voxels > top / 2, True
    if values.size > 1 and values[0] >= 0 and values[-1] <= MAX_STRUCTURES_TO_LIST:
        _check_whole(values)
    # Among many values, 255 is the brightest of a picture and not a label.
    if values.size > (MAX_STRUCTURES_TO_LIST if segment is None or number == 255 else MAX_STRUCTURES):
        raise InputError(f"the mask holds {values.size} different values; {SWAPPED}")
    if 2 * np.count_nonzero(voxels < 0) > voxels.size:
        raise InputError(f"the mask's background seems to be {values[0]:g}; save it with 0 outside the lesion")
    if values.size == 1 and number is None:  # This format has no names to check.
        return voxels != 0, False
    _check_whole(values)
    return voxels == choose_segment(dict.fromkeys(map(int, values), ""), segment), False


def _are_scaled_labels(voxels: np.ndarray, values: np.ndarray) -> bool:
    """Labels that were stored through a slope and an intercept come back as nearly whole numbers."""
    error = np.abs(values - np.rint(values))
    if voxels.dtype.kind != "f" or not error.any() or error.max() > MAX_SCALING_ERROR:
        return False
    return bool(np.rint(values).any())


def _check_whole(values: np.ndarray) -> None:
    if (values != np.rint(values)).any():
        raise InputError(
            "the mask holds fractions between several labels, as after interpolation; resample it again with "
            "nearest-neighbour interpolation"
        )


def _one_hot_layer(layers: Sequence[np.ndarray], segment: int | str | None) -> np.ndarray:
    """The structures count from 1, whether or not the background has a layer."""
    top = max(float(layer.max()) for layer in layers)
    claimed = np.zeros(layers[0].shape, np.float32)
    for layer in layers:
        claimed += layer
    structures = list(layers)
    if claimed.min() > top / 2:  # Every voxel belongs to some layer, so one of them is the background.
        on_faces = [sum(layer.take([0, -1], axis).sum(dtype=float) for axis in range(3)) for layer in layers]
        del structures[int(np.argmax(on_faces))]
    drawn = {number: "" for number, layer in enumerate(structures, start=1) if layer.max() > min(top, 1) / 2}
    is_a_name = len(drawn) == 1 and not str(segment).isdecimal()
    return structures[choose_segment(drawn, None if is_a_name else segment) - 1]


def _slicer_structure(layers: Sequence[np.ndarray], header: Mapping[str, str], segment: int | str | None) -> np.ndarray:
    """Label values start again in each layer, so later layers count on."""
    found = []
    for i in takewhile(lambda i: f"Segment{i}_ID" in header or f"Segment{i}_Name" in header, count()):
        # Before Slicer 4.11 each segment had a layer to itself, and neither field.
        layer, value = int(header.get(f"Segment{i}_Layer", i)), int(header.get(f"Segment{i}_LabelValue", 1))
        if layer >= len(layers):
            raise InputError("the segmentation lacks a layer that its header names; save it again from 3D Slicer")
        found.append((layer, value, header.get(f"Segment{i}_Name", "")))
    later = count(max((value for layer, value, _ in found if not layer), default=0) + 1)
    numbered = {next(later) if layer else value: (layer, value, name) for layer, value, name in found}
    drawn = {n: name for n, (layer, value, name) in numbered.items() if (layers[layer] == value).any()}
    layer, value, _ = numbered[choose_segment(drawn, segment)]
    return layers[layer] == value
