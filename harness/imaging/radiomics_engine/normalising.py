"""The setting `normalize`."""

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import image_like
from harness.imaging.radiomics_engine.parameters import ExtractionSettings


def normalised(image: sitk.Image, settings: ExtractionSettings) -> sitk.Image:
    """A z-score over the whole volume, cut at `removeOutliers`, times `normalizeScale`."""
    scores = sitk.Normalize(image)
    if limit := settings.removeOutliers:
        scores = image_like(np.clip(sitk.GetArrayViewFromImage(scores), -limit, limit), scores)
    scores *= settings.normalizeScale
    return scores
