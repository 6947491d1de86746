"""Random lesions, and how close two sets of their features must be."""

from importlib.util import find_spec

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tests.helpers import volume

POINTWISE = {kind: {} for kind in ("Original", "Square", "SquareRoot", "Logarithm", "Exponential")}
FILTERS = POINTWISE | {"Wavelet": {}, "LoG": {"sigma": [1.0, 2.0, 3.0, 4.0, 5.0]}}
needs_pyradiomics = pytest.mark.skipif(not find_spec("radiomics"), reason="needs the extra `pyradiomics`")


def assert_equal(features, expected):
    """Checks that both have the same features, and that their values agree to six digits."""
    assert features.keys() == expected.keys()
    differing = {
        name: (features[name], value)
        for name, value in expected.items()
        if features[name] != pytest.approx(value, rel=1e-6, abs=_absolute_tolerance(name), nan_ok=True)
    }
    assert not differing, differing


def _absolute_tolerance(name):
    # LoG images are single precision, and one voxel's last bit shows in a tiny lesion's skewness near zero.
    is_log_skewness = name.startswith("log-") and name.endswith("Skewness")
    # The least axis of a flat mask is the root of a rounding error.
    is_from_axis_lengths = name.endswith(("AxisLength", "Flatness", "Elongation"))
    return 1e-6 if is_log_skewness or is_from_axis_lengths else 1e-9


def scan(seed, shape=(12, 30, 31), spacing=(0.8, 0.8, 2.5), dtype="int16", centre=(0.5, 0.5, 0.5), radius=5):
    """Gives an image of noise and the mask of a ragged lesion, whose centre is given as shares of the volume."""
    random = np.random.default_rng(seed)
    voxels = 40 + gaussian_filter(random.normal(0, 150, shape), 0.7)
    voxels[:, :2] -= 1000
    centre_index = np.round(np.multiply(centre, np.subtract(shape, 1)))
    offsets = np.indices(shape).T - centre_index
    distance_mm = np.linalg.norm(offsets * spacing[::-1], axis=-1).T
    inside = distance_mm <= radius * random.uniform(0.6, 1.2, shape)

    origin = (-101.3, 7.7, 33.1)
    image = volume(voxels.astype(dtype), spacing=spacing, origin=origin)
    mask = volume(inside * np.uint8(1), spacing=spacing, origin=origin)
    return [image, mask]
