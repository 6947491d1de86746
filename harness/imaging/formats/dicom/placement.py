"""Gives the voxels of a stack of DICOM frames their place in the patient."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import ROUNDING_MM, SAME_PLACE_MM, Frame, heights
from harness.imaging.geometry import placed

MAX_DRIFT = 1e-3
"""A slice may be shifted sideways by this share of the stack's height, in addition to the rounding of positions."""


def as_volume(voxels: np.ndarray, frames: Sequence[Frame], step_mm: float) -> sitk.Image:
    """Makes an image of (z, y, x) voxels that start at the lowest frame. `step_mm` is measured along the normal.

    The geometry is rounded to single precision as in NIfTI, so that a scan and its converted copy get the same grid.
    """
    lowest = frames[int(heights(frames).argmin())]
    between_rows, between_columns = lowest.get("PixelSpacing")
    axes = lowest.axes.copy()
    shear = _shear(frames, lowest)
    if shear.any():
        # The third axis runs from slice to slice, which after a gantry tilt is not along the normal.
        stretch = np.hypot(1, np.linalg.norm(shear))
        axes[2] = (lowest.normal + shear @ axes[:2]) / stretch
        step_mm *= stretch
    return placed(
        sitk.GetImageFromArray(voxels),
        origin=lowest.position.astype(np.float32).tolist(),
        spacing=np.array([between_columns, between_rows, step_mm], np.float32).tolist(),
        direction=axes.T.astype(np.float32).ravel().tolist(),
    )


def _shear(frames: Sequence[Frame], lowest: Frame) -> np.ndarray:
    """How far the slices move in x and y for each millimetre of height, as they do with a tilted gantry.

    Raises `InputError` if they do not lie on one straight line.
    """
    offsets = np.array([frame.position - lowest.position for frame in frames]) @ lowest.axes.T
    sideways = offsets[:, :2]
    upward = offsets[:, 2]
    highest = upward.argmax()
    tolerance_mm = 2 * ROUNDING_MM + MAX_DRIFT * upward[highest]
    if np.linalg.norm(sideways, axis=1).max() <= tolerance_mm:
        return np.zeros(2)

    shear = sideways[highest] / max(upward[highest], SAME_PLACE_MM)
    off_line_mm = np.linalg.norm(sideways - upward[:, None] * shear, axis=1)
    if off_line_mm.max() > tolerance_mm:
        outlier = frames[int(off_line_mm.argmax())]
        raise InputError(
            f"the slices are not one stack: {outlier.file_name} lies {off_line_mm.max():.1f} mm to the side of the "
            "others; export the series again"
        )
    return shear
