"""Takes one structure out of a label map, a soft or one-hot mask, or the layers of a 3D Slicer segmentation.

In this module, `values` are a mask's different values other than 0, in rising order.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.segments import SegmentChoice, choose_segment, segment_number
from harness.imaging.formats.slicer import is_slicer_segmentation, slicer_structure
from harness.imaging.formats.soft_masks import BYTE_MAX, soft_mask_scale
from harness.imaging.formats.sources import SWAPPED_COLUMNS_HINT

MAX_STRUCTURES_TO_LIST = 20
"""Where the user has chosen no structure, a file with more values than this is taken for an image."""
MAX_STRUCTURES = 200
"""A file with more values than this is always taken for an image. Whole-body atlases have over a hundred labels."""
MAX_THIN_STRUCTURES = 3
"""Up to this many values, each of them can be chosen as a label, even if together they look like a blurred edge."""
MAX_SCALING_ERROR = 0.05
"""How far a label may be from a whole number after it was stored through a slope and an intercept."""


class Structure(NamedTuple):
    """The voxels of one structure."""

    inside: np.ndarray
    is_soft: bool = False
    """Whether the mask had blurred edges. The voxels above half of its full value then count as inside."""


def extract_structure(layers: Sequence[np.ndarray], header: Mapping[str, str], segment: SegmentChoice) -> Structure:
    """Finds the structure that `segment` means. `layers` are the 3D volumes of the file; most files have one."""
    if is_slicer_segmentation(header):
        return Structure(slicer_structure(layers, header, segment))
    if len(layers) > 1:
        return _structure_in_layer(_choose_one_hot_layer(layers, segment), segment=None)
    return _structure_in_layer(layers[0], segment)


def _structure_in_layer(voxels: np.ndarray, segment: SegmentChoice) -> Structure:
    """Finds the structure in one volume, which is either a soft mask or a map of labels."""
    values = np.unique(voxels[voxels != 0])
    if _are_scaled_labels(values):
        voxels = np.rint(voxels)
        values = np.setdiff1d(np.rint(values), [0])

    # A label that is one voxel thick looks like a blurred edge. If the user asks for its value, it must be a label.
    below_highest = values[:-1]
    is_thin_label_chosen = values.size <= MAX_THIN_STRUCTURES and segment_number(segment) in below_highest.tolist()
    scale = None if is_thin_label_chosen else soft_mask_scale(voxels, values)
    if scale is not None:
        return Structure(_cut_at_half(voxels, values, scale, segment), is_soft=True)
    return Structure(_voxels_of_label(voxels, values, segment))


def _are_scaled_labels(values: np.ndarray) -> bool:
    """Whether the values are nearly whole numbers, as labels are that were stored through a slope and an intercept."""
    if values.dtype.kind != "f":
        return False
    rounded = np.rint(values)
    errors = np.abs(values - rounded)
    return bool(errors.any() and errors.max() <= MAX_SCALING_ERROR and rounded.any())


def _cut_at_half(voxels: np.ndarray, values: np.ndarray, scale: float, segment: SegmentChoice) -> np.ndarray:
    """The voxels of a soft mask that are above half of `scale`, which is the value of a voxel that is wholly inside."""
    if segment_number(segment) not in (None, 1, round(scale)):
        raise InputError(f"the mask has no segment {segment!r}; it is one structure, blurred from 0 to {scale:g}")
    if values[-1] <= scale / 2:
        raise InputError(f"the mask is empty: it runs from 0 to {scale:g}, and no voxel is above half of that")
    return voxels > scale / 2


def _voxels_of_label(voxels: np.ndarray, values: np.ndarray, segment: SegmentChoice) -> np.ndarray:
    """The voxels that have the chosen label, in a map of labels."""
    _check_is_a_label_map(voxels, values, segment)
    # Labels have no names here, so any name is taken to mean the only label.
    if values.size == 1 and segment_number(segment) is None:
        return voxels != 0
    _check_whole_numbers(values)
    unnamed_labels = {int(value): "" for value in values}
    return voxels == choose_segment(unnamed_labels, segment)


def _check_is_a_label_map(voxels: np.ndarray, values: np.ndarray, segment: SegmentChoice) -> None:
    """Raises `InputError` for interpolated labels, for an image, and for a background other than 0."""
    are_several_small_values = values.size > 1 and values[0] >= 0 and values[-1] <= MAX_STRUCTURES_TO_LIST
    if are_several_small_values:
        _check_whole_numbers(values)

    # Among many values, 255 is the brightest of a picture and not a label.
    may_be_an_atlas = segment is not None and segment_number(segment) != BYTE_MAX
    max_values = MAX_STRUCTURES if may_be_an_atlas else MAX_STRUCTURES_TO_LIST
    if values.size > max_values:
        raise InputError(f"the mask holds {values.size} different values; {SWAPPED_COLUMNS_HINT}")

    if np.count_nonzero(voxels < 0) > voxels.size / 2:
        raise InputError(f"the mask's background seems to be {values[0]:g}; save it with 0 outside the lesion")


def _check_whole_numbers(values: np.ndarray) -> None:
    if (values != np.rint(values)).any():
        raise InputError(
            "the mask holds fractions between several labels, as after interpolation; resample it again with "
            "nearest-neighbour interpolation"
        )


def _choose_one_hot_layer(layers: Sequence[np.ndarray], segment: SegmentChoice) -> np.ndarray:
    """The layer of the chosen structure. Structures count from 1, whether or not the background has a layer."""
    highest = max(float(layer.max()) for layer in layers)
    structures = _without_background_layer(layers, highest)
    threshold = min(highest, 1) / 2
    filled_numbers = [number for number, layer in enumerate(structures, start=1) if layer.max() > threshold]
    # Layers have no names, so any name is taken to mean the only filled layer.
    if len(filled_numbers) == 1 and segment_number(segment) is None:
        segment = None
    unnamed_layers = dict.fromkeys(filled_numbers, "")
    return structures[choose_segment(unnamed_layers, segment) - 1]


def _without_background_layer(layers: Sequence[np.ndarray], highest: float) -> list[np.ndarray]:
    """Leaves out the layer of the background, if there is one.

    There is one if every voxel belongs to some layer. It is the layer that covers most of the volume's outer faces.
    """
    total = np.zeros(layers[0].shape, np.float32)
    for layer in layers:
        total += layer
    structures = list(layers)
    if total.min() > highest / 2:
        background = int(np.argmax([_sum_over_faces(layer) for layer in layers]))
        del structures[background]
    return structures


def _sum_over_faces(layer: np.ndarray) -> float:
    """The sum of the values on the volume's six outer faces."""
    return sum(layer.take([0, -1], axis).sum(dtype=float) for axis in range(layer.ndim))
