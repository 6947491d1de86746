"""Values that PyRadiomics gave, so that they are checked where it is not installed.

`python -m tests.imaging.radiomics_engine.test_stored_features` writes them again, and needs the extra `pyradiomics`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from harness.imaging.radiomics import extract_exactly, make_extractor
from tests.helpers import volume
from tests.imaging.lesions import POINTWISE, assert_equal

STORED = Path(__file__).with_name("stored_features.json")
FEW = {"firstorder": ["Mean", "Variance"], "glcm": ["Contrast", "MCC"], "glszm": ["ZoneEntropy"]}
FILTERS = {"imageType": POINTWISE | {"Gradient": {}, "Wavelet": {}, "LoG": {"sigma": [1.5]}}, "featureClass": FEW}
CASES = {
    "original": {},
    "filters": FILTERS,
    "resampled filters": FILTERS | {"setting": {"resampledPixelSpacing": [1.3, 1.3, 1.3], "binCount": 16}},
    "normalised": {"featureClass": FEW, "setting": {"normalize": True, "binWidth": 0.3, "removeOutliers": 1.5}},
    "resegmented, by slice": {"setting": {"resegmentRange": [-40, 90], "force2D": True, "distances": [1, 2]}},
    "one slice": {"featureClass": {"shape2D": None}, "setting": {"force2D": True}},
}


def measured(case, engine="mvi-zoo"):
    """The scan comes from whole numbers alone, so it is the same with every NumPy."""
    z, y, x = np.indices((9, 21, 22))
    voxels = (7 * x**2 + 13 * y * z + 5 * x * y + z**3) % 151 - 40 + 3 * x - 2 * y
    inside = 6 * (z - 4) ** 2 + (y - 10) ** 2 + 2 * (x - 11) ** 2 + x * y % 17 < 70
    if case == "one slice":
        inside &= z == 4
    spacing = (0.7, 0.9, 2.5)
    image = volume(voxels.astype(np.float32), spacing=spacing)
    mask = volume(inside.astype(np.uint8), spacing=spacing)
    return extract_exactly(make_extractor(CASES[case], engine), image, mask)


def rounded(features):
    return {name: float(f"{value:.10g}") for name, value in features.items()}


@pytest.mark.parametrize("case", CASES)
def test_the_values_are_those_that_pyradiomics_gave(case):
    assert_equal(measured(case), json.loads(STORED.read_text())[case])


if __name__ == "__main__":
    features_by_case = {case: rounded(measured(case, "pyradiomics")) for case in CASES}
    STORED.write_text(json.dumps(features_by_case, indent=1) + "\n")
