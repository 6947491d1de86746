"""A lesion's largest diameter."""

import numpy as np
import SimpleITK as sitk
from scipy.spatial import ConvexHull

from harness.imaging.geometry import box_around, index_to_physical


def diameter_mm(mask: sitk.Image) -> float:
    """Between the centres of the voxels' outer faces, as PyRadiomics' Maximum3DDiameter."""
    voxels = sitk.GetArrayViewFromImage(mask)[box_around(mask, 0)[::-1]] > 0
    z, y = np.nonzero(voxels.any(axis=2))
    rows = voxels[z, y]  # Only a row's two ends can be corners of the hull.
    ends = [np.column_stack([x, y, z]) for x in (rows.argmax(1), rows.shape[1] - 1 - rows[:, ::-1].argmax(1))]
    faces = (np.vstack(ends)[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2).reshape(-1, 3)
    corners = faces[ConvexHull(faces).vertices] @ index_to_physical(mask)[:3, :3].T
    return float(max(np.linalg.norm(corners - corner, axis=1).max() for corner in corners))
