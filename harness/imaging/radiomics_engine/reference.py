"""Runs PyRadiomics itself: for the settings that are not computed here, and to check any number."""

import logging
from collections.abc import Collection
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.radiomics_engine import names
from harness.imaging.radiomics_engine.limits import PYRADIOMICS_MAX_GB, TooManyLevels
from harness.imaging.radiomics_engine.parameters import Parameters
from harness.problems import Problem

MISSING_RADIOMICS_PACKAGE = "missing package for radiomics"
MISSING_RADIOMICS_FEATURES = "missing radiomics features"


class _FilterLibrary(NamedTuple):
    """A library that one of PyRadiomics' filters needs."""

    module: str
    package: str


_FILTER_LIBRARIES = {
    "LBP2D": _FilterLibrary(module="skimage", package="scikit-image"),
    "LBP3D": _FilterLibrary(module="trimesh", package="trimesh"),
}
_HOW_TO_INSTALL = (
    'run `pip install "mvi-zoo[pyradiomics]"` (in a clone, `pip install ".[pyradiomics]"`), which needs a C compiler'
)
_NAME_PREFIXES = {"LoG": names.LOG_PREFIX, "Wavelet": "wavelet", "LBP2D": "lbp-2D_", "LBP3D": "lbp-3D-"}
"""How the features' names start, where that is not the image type in lower case."""
_GLCM_COPIES = 3
"""PyRadiomics holds this many copies of the matrices of the levels that occur, beside the matrices of all bins."""
_BYTES_PER_GB = 2**30


def check_installed(parameters: Parameters) -> None:
    """Raises `InputError` with the command that installs what is missing."""
    if not find_spec("radiomics"):
        reason = " and ".join(parameters.needing_pyradiomics()) or "--engine pyradiomics"
        message = f"PyRadiomics is needed for {reason}, and is not installed; {_HOW_TO_INSTALL}"
        raise InputError(Problem(MISSING_RADIOMICS_PACKAGE, message))
    for image_type, library in _FILTER_LIBRARIES.items():
        if image_type in parameters.imageType and not find_spec(library.module):
            message = (
                f"the {image_type} filter needs the package {library.package}; run `pip install {library.package}` "
                f"and use --backend local, or remove {image_type} from the parameters"
            )
            raise InputError(Problem(MISSING_RADIOMICS_PACKAGE, message))


def measure(parameters: Parameters, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """Gives the values of PyRadiomics' `execute`."""
    import radiomics
    import scipy.special
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    class MemoryCheckingExtractor(RadiomicsFeatureExtractor):
        """Refuses an image whose co-occurrence matrices would not fit into memory."""

        def computeFeatures(self, image: sitk.Image, mask: sitk.Image, name: str, **settings: Any) -> Any:  # noqa: N802
            if "glcm" in self.enabledFeatures:
                _check_glcm_fits_in_memory(image, mask, settings)
            return super().computeFeatures(image, mask, name, **settings)

    radiomics.logger.setLevel(logging.ERROR)
    if "LBP3D" in parameters.imageType and not hasattr(scipy.special, "sph_harm"):
        scipy.special.sph_harm = _sph_harm
    # Our default binWidth is a float. With PyRadiomics' integer, the top bin edge wraps around in an 8-bit image.
    settings = {"binWidth": parameters.setting.binWidth, **parameters.setting.stated, "additionalInfo": False}
    extractor = MemoryCheckingExtractor(**settings)
    extractor.enabledImagetypes = parameters.stated_by_image_type
    extractor.enabledFeatures = parameters.featureClass
    features = extractor.execute(image, mask)
    # From NumPy 2.5, the eigenvalues behind the axis lengths come as complex numbers.
    return {name: float(np.real(value)) for name, value in features.items()}


def check_complete(parameters: Parameters, feature_names: Collection[str]) -> None:
    """Raises `InputError` if a shape class or an image type has no features. PyRadiomics only logs that."""
    computed_classes = {names.class_of(name) for name in feature_names}
    missing = sorted(names.SHAPE_CLASSES.intersection(parameters.featureClass) - computed_classes)

    names_without_shapes = [name for name in feature_names if names.class_of(name) not in names.SHAPE_CLASSES]
    for image_type in parameters.measured_types:
        prefix = _NAME_PREFIXES.get(image_type, f"{image_type.lower()}_")
        if not any(name.startswith(prefix) for name in names_without_shapes):
            missing.append(image_type)
    if missing:
        message = f"PyRadiomics gave no {' or '.join(missing)} features, which the parameters ask for"
        raise InputError(Problem(MISSING_RADIOMICS_FEATURES, message))


def _check_glcm_fits_in_memory(image: sitk.Image, mask: sitk.Image, settings: dict[str, Any]) -> None:
    """Raises `TooManyLevels` if PyRadiomics' co-occurrence matrices would need more than `PYRADIOMICS_MAX_GB`."""
    from radiomics import cMatrices
    from radiomics.imageoperations import binImage

    values = sitk.GetArrayViewFromImage(image)[sitk.GetArrayViewFromImage(mask) == 1]
    voxel_levels, _ = binImage(values, **settings)
    is_bidirectional = False
    directions = cMatrices.generate_angles(
        mask.GetSize()[::-1], settings["distances"], is_bidirectional, settings["force2D"], settings["force2Ddimension"]
    )
    # PyRadiomics counts the pairs of all bins in each direction, and only then drops the bins that hold no voxel.
    bin_count = int(voxel_levels.max())
    level_count = len(np.unique(voxel_levels))
    cell_count = len(directions) * (bin_count**2 + _GLCM_COPIES * level_count**2)
    needed_gb = cell_count * np.dtype(float).itemsize / _BYTES_PER_GB
    if needed_gb > PYRADIOMICS_MAX_GB:
        raise TooManyLevels(
            f"it spans {bin_count:,} grey levels, for which PyRadiomics needs about {needed_gb:,.0f} GB"
        )


def _sph_harm(order: int, degree: int, azimuth: np.ndarray, polar: np.ndarray) -> Any:
    """Replaces `scipy.special.sph_harm`, which PyRadiomics imports and SciPy 1.17 no longer has."""
    import scipy.special

    return scipy.special.sph_harm_y(degree, order, polar, azimuth)
