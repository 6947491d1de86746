"""How close an image's NaN voxels come to a lesion."""

from typing import Any

import SimpleITK as sitk
from scipy.spatial import KDTree

from harness.execution.steps import Work
from harness.imaging.geometry import box_around, foreground_points, mask_on_grid


def run(work: Work) -> dict[str, Any]:
    """The distance is None where none lies within `reach_mm`."""
    missing, reach = sitk.ReadImage(work.files["missing"]), work.spec["reach_mm"]
    mask = mask_on_grid(sitk.ReadImage(work.files["mask"]), missing)
    box = box_around(mask, reach)
    missing, mask = missing[box], mask[box]
    if sitk.GetArrayViewFromImage(missing & mask).any():
        return {"distance_mm": 0.0}
    surface = foreground_points(sitk.BinaryContour(sitk.ConstantPad(mask, [1, 1, 1], [1, 1, 1])))
    distances = KDTree(surface).query(foreground_points(missing), distance_upper_bound=reach)[0]
    nearest = float(distances.min(initial=float("inf")))
    return {"distance_mm": nearest if nearest <= reach else None}
