"""Boxes of voxels: a slice for each axis of a volume."""

from collections.abc import Iterable, Sequence

VoxelBox = tuple[slice, ...]
"""Its slices are in (z, y, x) order, as an array's axes are. A SimpleITK image takes them reversed."""


def grown(box: VoxelBox, margins: Iterable[float], shape: Sequence[int]) -> VoxelBox:
    """Adds each axis' margin, in voxels, on both sides of the box, but stays inside a volume of this shape."""
    return tuple(
        slice(max(span.start - int(margin), 0), min(span.stop + int(margin), size))
        for span, margin, size in zip(box, margins, shape, strict=True)
    )


def relative_to(box: VoxelBox, outer_box: VoxelBox) -> VoxelBox:
    """Counts `box` from the corner of `outer_box`, in place of the volume's corner."""
    return tuple(
        slice(span.start - outer_span.start, span.stop - outer_span.start)
        for span, outer_span in zip(box, outer_box, strict=True)
    )


def in_whole_volume(relative_box: VoxelBox, outer_box: VoxelBox) -> VoxelBox:
    """Counts a box from the volume's corner, where it was counted from the corner of `outer_box`."""
    return tuple(
        slice(outer_span.start + span.start, outer_span.start + span.stop)
        for span, outer_span in zip(relative_box, outer_box, strict=True)
    )
