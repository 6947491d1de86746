"""PyRadiomics itself: for the settings that are not computed here, and to check any number."""

import logging
from importlib.util import find_spec
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.radiomics_engine.limits import PYRADIOMICS_MAX_GB, TooManyLevels
from harness.imaging.radiomics_engine.parameters import Parameters

INSTALL = (
    'run `pip install "mvi-zoo[pyradiomics]"` (in a clone, `pip install ".[pyradiomics]"`), which needs a C compiler'
)
LIBRARIES = {"LBP2D": ("skimage", "scikit-image"), "LBP3D": ("trimesh", "trimesh")}
GLCM_COPIES = 3
"""So many arrays as large as its matrices of the levels that occur are in PyRadiomics' memory at once."""


def check_installed(parameters: Parameters) -> None:
    """Raises `InputError` with the command that installs what is missing."""
    if not find_spec("radiomics"):
        what = " and ".join(parameters.needing_pyradiomics()) or "--engine pyradiomics"
        raise InputError(f"PyRadiomics is needed for {what}, and is not installed; {INSTALL}")
    for kind, (module, package) in LIBRARIES.items():
        if kind in parameters.imageType and not find_spec(module):
            raise InputError(
                f"the {kind} filter needs the package {package}; run `pip install {package}` and use --backend local, "
                f"or remove {kind} from the parameters"
            )


def measure(parameters: Parameters, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """The values of PyRadiomics' `execute`."""
    import radiomics
    import scipy.special
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    class WithinMemory(RadiomicsFeatureExtractor):
        def computeFeatures(self, image: sitk.Image, mask: sitk.Image, name: str, **settings: Any) -> Any:
            if "glcm" in self.enabledFeatures:
                _check_glcm_fits(image, mask, settings)
            return super().computeFeatures(image, mask, name, **settings)

    radiomics.logger.setLevel(logging.ERROR)
    if "LBP3D" in parameters.imageType and not hasattr(scipy.special, "sph_harm"):
        scipy.special.sph_harm = _sph_harm
    # A binWidth is always a float here. With an integer, the top bin edge wraps around in an 8-bit image.
    settings = {"binWidth": parameters.setting.binWidth} | parameters.setting.stated | {"additionalInfo": False}
    extractor = WithinMemory(**settings)
    extractor.enabledImagetypes = {kind: own.stated for kind, own in parameters.imageType.items()}
    extractor.enabledFeatures = parameters.featureClass
    # From NumPy 2.5, the eigenvalues behind the axis lengths come as complex numbers.
    return {name: float(np.real(value)) for name, value in extractor.execute(image, mask).items()}


def _check_glcm_fits(image: sitk.Image, mask: sitk.Image, settings: dict[str, Any]) -> None:
    """PyRadiomics counts the pairs of all bins in each direction, and then drops the bins that hold no voxel."""
    from radiomics import cMatrices
    from radiomics.imageoperations import binImage

    levels, _ = binImage(sitk.GetArrayViewFromImage(image)[sitk.GetArrayViewFromImage(mask) == 1], **settings)
    directions = cMatrices.generate_angles(
        mask.GetSize()[::-1], settings["distances"], False, settings["force2D"], settings["force2Ddimension"]
    )
    bins = int(levels.max())
    cells = len(directions) * (bins**2 + GLCM_COPIES * len(np.unique(levels)) ** 2)
    needed_gb = cells * np.dtype(float).itemsize / 2**30
    if needed_gb > PYRADIOMICS_MAX_GB:
        raise TooManyLevels(f"it spans {bins:,} grey levels, for which PyRadiomics needs about {needed_gb:,.0f} GB")


def _sph_harm(order: int, degree: int, azimuth: np.ndarray, polar: np.ndarray) -> Any:
    """PyRadiomics imports this function, which SciPy 1.17 replaced by one with its arguments in another order."""
    import scipy.special

    return scipy.special.sph_harm_y(degree, order, polar, azimuth)
