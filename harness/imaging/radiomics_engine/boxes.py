"""Boxes of voxels: a slice for each axis of a volume."""

from collections.abc import Iterable, Sequence

VoxelBox = tuple[slice, ...]
"""A box, as one slice for each axis in the (z, y, x) order of an array. A SimpleITK image takes them reversed."""


def grown(box: VoxelBox, margins: Iterable[float], shape: Sequence[int]) -> VoxelBox:
    """Adds each axis' margin, in voxels, on both sides of the box, but stays inside a volume of this shape."""
    return tuple(
        slice(max(span.start - int(margin), 0), min(span.stop + int(margin), size))
        for span, margin, size in zip(box, margins, shape, strict=True)
    )


def relative_to(box: VoxelBox, outer_box: VoxelBox) -> VoxelBox:
    """Gives `box` with indices that start at the corner of `outer_box`, and not at the corner of the volume."""
    return tuple(
        slice(span.start - outer_span.start, span.stop - outer_span.start)
        for span, outer_span in zip(box, outer_box, strict=True)
    )


def in_whole_volume(relative_box: VoxelBox, outer_box: VoxelBox) -> VoxelBox:
    """Undoes `relative_to`: gives the box with indices that start at the corner of the volume."""
    return tuple(
        slice(outer_span.start + span.start, outer_span.start + span.stop)
        for span, outer_span in zip(relative_box, outer_box, strict=True)
    )
