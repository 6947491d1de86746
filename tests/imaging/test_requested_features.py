"""A parameter file's features are all computed, or the missing ones are named."""

import numpy as np
import pytest

from harness.imaging import radiomics
from harness.imaging.radiomics import extract_exactly, make_extractor
from tests.cohort.support import refusal
from tests.helpers import lesion

FILTERS = ["Original", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient", "LBP2D", "LBP3D"]


def extracted(image_types, classes=("firstorder",)):
    extractor = make_extractor({"imageType": image_types, "featureClass": dict.fromkeys(classes)})
    return extractor, extract_exactly(extractor, *lesion(0))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", FILTERS)
def test_each_filter_gives_the_values_of_pyradiomics(kind):
    extractor, features = extracted({kind: {}})
    assert len(features) >= 18
    assert features == pytest.approx({name: float(value) for name, value in extractor.execute(*lesion(0)).items()})


def test_the_stand_in_for_sph_harm_takes_the_azimuth_first():
    azimuth, polar = 0.4, 1.1
    expected = -np.sqrt(3 / (8 * np.pi)) * np.sin(polar) * np.exp(1j * azimuth)
    assert radiomics._sph_harm(1, 1, azimuth, polar) == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "package"), [("LBP2D", "scikit-image"), ("LBP3D", "trimesh")])
def test_a_missing_library_is_named(kind, package, monkeypatch):
    monkeypatch.setattr(radiomics, "find_spec", lambda _: None)
    assert f"`pip install {package}`" in refusal(extracted, {"Original": {}, kind: {}})


def test_what_pyradiomics_leaves_out_is_named():
    assert "no LoG features" in refusal(extracted, {"Original": {}, "LoG": {}})
    assert "no shape2D features" in refusal(extracted, {"Original": {}}, ["firstorder", "shape2D"])
