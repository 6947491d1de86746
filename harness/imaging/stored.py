"""What the reader of each format hands over: the voxels as the file has them, and where it says they lie."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from harness.imaging.sources import Lineage


@dataclass(frozen=True)
class Stored:
    load: Callable[[Sequence[int]], list[sitk.Image]]
    """The 3D volumes with these numbers, counted from 0. Their axes may point anywhere, and may lean."""
    count: int = 1
    header: Mapping[str, str] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)
    b_values: Sequence[float] = ()
    """One for each volume, where they are known."""
    blank: float = 0.0
    """What a stored 0 is read as. It stands in for NaN."""
    levels: np.ndarray | None = None
    """Where slices are unevenly spaced, the place of each along the third axis, in units of the spacing."""
    geometries: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Where the header contradicts itself, each of its matrices by name. The first one is in use."""
