"""A lesion's largest diameter."""

import numpy as np
import SimpleITK as sitk
from scipy.spatial import ConvexHull

from harness.imaging.geometry import array_box_around, index_to_physical

_CENTRE_TO_FACES = np.vstack([np.eye(3), -np.eye(3)]) / 2
"""From a voxel's centre to the centres of its six faces, in voxels."""


def diameter_mm(mask: sitk.Image) -> float:
    """The largest distance between the centres of two outer faces of voxels, as PyRadiomics' Maximum3DDiameter."""
    inside = sitk.GetArrayViewFromImage(mask)[array_box_around(mask, 0)] > 0
    # The two farthest points are corners of the convex hull, and only the two ends of a row can give such corners.
    face_centres = (_row_ends(inside)[:, None] + _CENTRE_TO_FACES).reshape(-1, 3)
    hull_corners = face_centres[ConvexHull(face_centres).vertices]
    corners_mm = hull_corners @ index_to_physical(mask)[:3, :3].T
    return float(max(np.linalg.norm(corners_mm - corner, axis=1).max() for corner in corners_mm))


def _row_ends(inside: np.ndarray) -> np.ndarray:
    """The (x, y, z) indices of the first and the last true voxel in each row of a (z, y, x) array."""
    z, y = np.nonzero(inside.any(axis=2))
    rows = inside[z, y]
    first_x = rows.argmax(axis=1)
    last_x = rows.shape[1] - 1 - rows[:, ::-1].argmax(axis=1)
    return np.vstack([np.column_stack([first_x, y, z]), np.column_stack([last_x, y, z])])
