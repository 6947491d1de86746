"""PyRadiomics' values, without its work on the whole volume. Its own code still evaluates most formulas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import SimpleITK as sitk
from radiomics import imageoperations
from radiomics.featureextractor import RadiomicsFeatureExtractor

from harness.imaging.fast_radiomics import classes
from harness.imaging.fast_radiomics.filters import filtered
from harness.imaging.fast_radiomics.matrices import Lines, Texture
from harness.imaging.fast_radiomics.resampling import resampled
from harness.imaging.fast_radiomics.shape import MIN_VOXELS, Shape
from harness.imaging.geometry import box_around

TEXTURE_DEFAULTS = {"distances": [1], "force2D": False, "weightingNorm": None, "symmetricalGLCM": True, "gldm_a": 0}


def execute(extractor: RadiomicsFeatureExtractor, image: sitk.Image, mask: sitk.Image) -> dict[str, Any]:
    """The same as `extractor.execute(image, mask)`, which gets whatever is not covered here. Voxels are finite."""
    settings, enabled = extractor.settings, extractor.enabledFeatures
    if settings["resegmentRange"] is not None or "shape2D" in enabled or not _is_plain_pair(image, mask):
        return dict(extractor.execute(image, mask))
    if settings["normalize"]:
        image = imageoperations.normalizeImage(image, **settings)
    if settings["interpolator"] is not None and settings["resampledPixelSpacing"] is not None:
        image, mask = resampled(image, mask, settings)
        if not sitk.GetArrayViewFromImage(mask).any():
            raise ValueError("no voxel of the mask is left after resampling")

    box = box_around(mask, 0)[::-1]
    inside = sitk.GetArrayViewFromImage(mask)[box] > 0
    region = _spaced(inside.view(np.uint8), image)
    bounds, _ = imageoperations.checkMask(region, region, **settings)
    features: dict[str, Any] = {}
    if "shape" in enabled and inside.sum() >= MIN_VOXELS:
        features |= _named("original_shape", Shape(region, region, **settings), enabled["shape"])
    else:
        features |= extractor.computeShape(region, region, bounds, **settings)

    lines = Lines(inside)
    for kind, own_settings in extractor.enabledImagetypes.items():
        chosen = settings | own_settings
        for name, voxels in filtered(kind, image, mask, box, chosen):
            lesion = _spaced(voxels, image)
            if any(chosen.get(key, default) != default for key, default in TEXTURE_DEFAULTS.items()):
                features |= extractor.computeFeatures(lesion, region, name, **chosen)
                continue
            texture = Texture(voxels[inside], lines, chosen)
            for family in enabled.keys() & classes.BY_NAME:
                calculator = classes.BY_NAME[family](lesion, region, texture=texture, **chosen)
                features |= _named(f"{name}_{family}", calculator, enabled[family])
    return features


def _is_plain_pair(image: sitk.Image, mask: sitk.Image) -> bool:
    """A volume, and a mask of 0 and 1 on its grid."""
    grids = {(each.GetSize(), each.GetSpacing(), each.GetOrigin(), each.GetDirection()) for each in (image, mask)}
    voxels = sitk.GetArrayViewFromImage(mask)
    return len(grids) == 1 and voxels.ndim == 3 and voxels.dtype.kind == "u" and voxels.max() == 1


def _spaced(voxels: np.ndarray, like: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(like.GetSpacing())
    return image


def _named(prefix: str, calculator: Any, only: list[str] | None) -> Mapping[str, Any]:
    for feature in only or ():
        calculator.enableFeatureByName(feature)
    return {f"{prefix}_{feature}": value for feature, value in calculator.execute().items()}
