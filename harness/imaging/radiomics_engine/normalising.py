"""PyRadiomics' setting `normalize`."""

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import image_like
from harness.imaging.radiomics_engine.parameters import ExtractionSettings


def normalised(image: sitk.Image, settings: ExtractionSettings) -> sitk.Image:
    """Gives z-scores over the whole volume, clipped at `removeOutliers` and multiplied by `normalizeScale`."""
    z_scores = sitk.Normalize(image)
    if limit := settings.removeOutliers:
        clipped = np.clip(sitk.GetArrayViewFromImage(z_scores), -limit, limit)
        z_scores = image_like(clipped, z_scores)
    z_scores *= settings.normalizeScale
    return z_scores
