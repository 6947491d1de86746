"""Parts of a volume."""

from collections.abc import Iterable, Sequence

VoxelBox = tuple[slice, ...]
"""In (z, y, x) order."""


def grown(box: VoxelBox, halos: Iterable[float], shape: Sequence[int]) -> VoxelBox:
    """With so many more voxels on each side of each axis, as far as the volume goes."""
    return tuple(
        slice(max(span.start - int(halo), 0), min(span.stop + int(halo), size))
        for span, halo, size in zip(box, halos, shape, strict=True)
    )


def within(box: VoxelBox, around: VoxelBox) -> VoxelBox:
    """`box`, counted from the corner of `around`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, around, strict=True))
