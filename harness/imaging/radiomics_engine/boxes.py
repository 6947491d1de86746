"""Parts of a volume."""

from collections.abc import Iterable, Sequence

Box = tuple[slice, ...]
"""In (z, y, x) order."""


def grown(box: Box, halos: Iterable[float], shape: Sequence[int]) -> Box:
    """With so many more voxels on each side of each axis, as far as the volume goes."""
    return tuple(
        slice(max(span.start - int(halo), 0), min(span.stop + int(halo), size))
        for span, halo, size in zip(box, halos, shape, strict=True)
    )


def within(box: Box, around: Box) -> Box:
    """`box`, counted from the corner of `around`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, around, strict=True))
