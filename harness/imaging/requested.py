"""PyRadiomics leaves out what it cannot compute, and only logs that. Here it is an error."""

from collections.abc import Collection
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.special
from radiomics.featureextractor import RadiomicsFeatureExtractor

from harness.errors import InputError

LIBRARIES = {"LBP2D": ("skimage", "scikit-image"), "LBP3D": ("trimesh", "trimesh")}
# How the features' names start, where that is not the image type in lower case.
PREFIXES = {"LoG": "log-", "Wavelet": "wavelet", "LBP2D": "lbp-2D_", "LBP3D": "lbp-3D-"}
SHAPES = {"shape", "shape2D"}
HINTS = {
    "LoG": "LoG needs `sigma`",
    "shape2D": "shape2D needs `force2D: true`",
}


def prepare_filters(extractor: RadiomicsFeatureExtractor) -> None:
    """Makes sure that the libraries behind the chosen filters are installed and work."""
    for kind, (module, package) in LIBRARIES.items():
        if kind in extractor.enabledImagetypes and not find_spec(module):
            raise InputError(
                f"the {kind} filter needs the package {package}; run `pip install {package}` and use --backend local, "
                f"or remove {kind} from the parameters"
            )
    if "LBP3D" in extractor.enabledImagetypes and not hasattr(scipy.special, "sph_harm"):
        scipy.special.sph_harm = _sph_harm


def _sph_harm(order: int, degree: int, azimuth: np.ndarray, polar: np.ndarray) -> Any:
    """PyRadiomics imports this function, which SciPy 1.17 replaced by one with its arguments in another order."""
    return scipy.special.sph_harm_y(degree, order, polar, azimuth)


def check_complete(extractor: RadiomicsFeatureExtractor, names: Collection[str]) -> None:
    """Raises `InputError` if the feature `names` lack a filter or a shape class that was asked for."""
    made = [name for name in names if name.split("_")[1] not in SHAPES]
    shapes = {name.split("_")[1] for name in names}
    missing = sorted(SHAPES.intersection(extractor.enabledFeatures) - shapes)
    if set(extractor.enabledFeatures) - SHAPES:
        for kind in extractor.enabledImagetypes:
            if not any(name.startswith(PREFIXES.get(kind, f"{kind.lower()}_")) for name in made):
                missing.append(kind)
    if missing:
        hints = "".join(f"; {HINTS[kind]}" for kind in missing if kind in HINTS)
        raise InputError(f"PyRadiomics gave no {' or '.join(missing)} features, which the parameters ask for{hints}")
