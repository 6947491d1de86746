"""PyRadiomics' resampling, without fitting a spline to the whole volume."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import SimpleITK as sitk
from radiomics import imageoperations

from harness.imaging.geometry import box_around

# A voxel's effect on a cubic spline shrinks by 0.27 a step, so beyond this it is lost in rounding.
SPLINE_HALO = 32
SPLINE_NOISE = 1e-16


def resampled(image: sitk.Image, mask: sitk.Image, settings: Mapping[str, Any]) -> tuple[sitk.Image, sitk.Image]:
    """The image and the mask around the lesion, at the `resampledPixelSpacing` of `settings`."""
    spacing = np.array(image.GetSpacing())
    step = np.maximum(settings["resampledPixelSpacing"], spacing * np.equal(settings["resampledPixelSpacing"], 0))
    box = box_around(mask, 0)
    start, stop = np.array([(span.start, span.stop) for span in box]).T
    step = np.where(stop - start == 1, spacing, step)  # PyRadiomics leaves an axis of one voxel alone.
    halo = np.ceil((settings["padDistance"] + 2) * step / spacing).astype(int) + SPLINE_HALO
    start, stop = np.maximum(start - halo, 0).tolist(), np.minimum(stop + halo, image.GetSize()).tolist()

    # Only the far side is cut off: with another origin, rounding would decide ties the other way.
    cut = sitk.RegionOfInterest(mask, stop)
    if settings["interpolator"] not in ("sitkBSpline", sitk.sitkBSpline) or np.allclose(spacing, step):
        return tuple(imageoperations.resampleImage(sitk.RegionOfInterest(image, stop), cut, **settings))
    near = sitk.Cast(sitk.RegionOfInterest(image, np.subtract(stop, start).tolist(), start), sitk.sitkFloat64)
    spline = sitk.Image(stop, sitk.sitkFloat64)
    spline.CopyInformation(cut)
    spline[tuple(map(slice, start, stop))] = sitk.BSplineDecomposition(near)
    exact, region = imageoperations.resampleImage(
        spline, cut, **{**settings, "interpolator": sitk.sitkBSplineResampler}
    )

    # In a background of zeros, the faint tails of distant tissue pick the bin.
    magnitudes = np.abs(sitk.GetArrayViewFromImage(exact)[sitk.GetArrayViewFromImage(region) > 0])
    if (magnitudes <= SPLINE_NOISE * np.abs(sitk.GetArrayViewFromImage(near)).max()).any():
        return tuple(imageoperations.resampleImage(image, mask, **settings))
    return sitk.Clamp(exact, image.GetPixelID()), region
