"""PyRadiomics' shape class, without measuring the distance between every two vertices of the mesh."""

from itertools import pairwise

import numpy as np
import SimpleITK as sitk
from radiomics import cShape, shape
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

MIN_VOXELS = 10_000
"""On smaller regions PyRadiomics' own is the faster."""


class Shape(shape.RadiomicsShape):
    """The same values as PyRadiomics' own class, but faster on large regions."""

    def _initSegmentBasedCalculation(self) -> None:
        self.pixelSpacing = np.array(self.inputImage.GetSpacing()[::-1])
        inside = np.pad(sitk.GetArrayViewFromImage(self.inputMask) == self.label, 1)
        self.labelledVoxelCoordinates = np.nonzero(inside)
        self.SurfaceArea, self.Volume = _area_and_volume(inside, self.pixelSpacing)
        self.diameters = _diameters(inside, self.pixelSpacing)
        covariance = np.cov(self.labelledVoxelCoordinates * self.pixelSpacing[:, None], bias=True)
        self.eigenValues = np.linalg.eigvalsh(covariance).clip(min=0)


def _area_and_volume(inside: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """PyRadiomics' own mesh, one layer of cubes at a time."""

    def measure(*planes: np.ndarray) -> np.ndarray:
        return np.array(cShape.calculate_coefficients(np.stack(planes), spacing)[:2])

    total = np.zeros(2)
    for height, (lower, upper) in enumerate(pairwise(inside)):
        # A layer's share of the volume is linear in its height, so it is measured at 0 and at 1.
        at_0, at_1 = measure(lower, upper), measure(lower, lower, upper) - measure(lower, lower)
        total += at_0 + height * (at_1 - at_0)
    return total[0], total[1]


def _diameters(inside: np.ndarray, spacing: np.ndarray) -> list[float]:
    """The longest within a plane across z, across y and across x; then the longest of all."""
    # The vertices are the centres of the outer faces, here in half voxels.
    faces = [2 * np.argwhere(np.diff(inside, axis=axis)) + np.eye(3, dtype=int)[axis] for axis in range(3)]
    vertices, half = np.vstack(faces), spacing / 2
    diameters = []
    for axis in range(3):
        ends = _line_ends(vertices, axis)
        planes = np.split(ends * half, np.flatnonzero(np.diff(ends[:, axis])) + 1)
        diameters.append(max(pdist(plane).max(initial=0) for plane in planes))
    return [*diameters, pdist(ends[ConvexHull(ends).vertices] * half).max()]


def _line_ends(points: np.ndarray, axis: int) -> np.ndarray:
    """Sorted by `axis`, and without the points that lie between two others of a line in their plane."""
    across, along = (axis + 1) % 3, (axis + 2) % 3
    points = points[np.lexsort(points.T[[along, across, axis]])]
    new_line = np.diff(points[:, [axis, across]], axis=0).any(axis=1)
    return points[np.append(new_line, True) | np.insert(new_line, 0, True)]
