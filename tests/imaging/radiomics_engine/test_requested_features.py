"""A parameter file's features are all computed, by the right engine, or what is wrong is named."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

from harness.errors import InputError
from harness.imaging.radiomics import UNMEASURABLE_REGION, describe, extract_exactly, make_extractor
from harness.imaging.radiomics_engine import parameters, reference
from harness.report.document.sections import methods
from tests.cohort.support import refusal
from tests.helpers import cli, image_cohort, image_rows, lesion, read_rows, volume
from tests.imaging.lesions import assert_equal, needs_pyradiomics

RARE = [
    ({"imageType": {"Original": {}, "LBP2D": {}}}, "LBP2D"),
    ({"imageType": {"LBP3D": {}}}, "LBP3D"),
    ({"setting": {"weightingNorm": "euclidean"}}, "weightingNorm"),
    ({"imageType": {"Square": {"symmetricalGLCM": False}}}, "symmetricalGLCM"),
]


def only_problem(function, *arguments):
    with pytest.raises(InputError) as raised:
        function(*arguments)
    [problem] = raised.value.details
    return problem


@needs_pyradiomics
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("params", "_"), RARE, ids=[name for _, name in RARE])
def test_pyradiomics_computes_the_rare_settings_and_is_named(params, _):
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    params = params | {"featureClass": {"glcm": None}}
    extractor = make_extractor(params)
    features = extract_exactly(extractor, *lesion(0))
    stock = RadiomicsFeatureExtractor(params).execute(*lesion(0))
    assert_equal(features, {name: float(value) for name, value in stock.items() if not name.startswith("diagnostics")})
    assert describe(extractor, False)["engine"] == "pyradiomics"


@pytest.mark.parametrize(("params", "name"), [*RARE, ({}, "--engine")], ids=str)
def test_without_pyradiomics_they_get_the_command_that_installs_it(params, name, monkeypatch):
    monkeypatch.setattr(reference, "find_spec", lambda _: None)
    problem = only_problem(make_extractor, params, "mvi-zoo" if params else "pyradiomics")
    assert problem.kind == reference.MISSING_RADIOMICS_PACKAGE
    assert name in problem.message
    assert 'pip install "mvi-zoo[pyradiomics]"' in problem.message


@pytest.mark.skipif(not hasattr(scipy.special, "sph_harm_y"), reason="this SciPy needs no stand-in")
def test_the_stand_in_for_sph_harm_takes_the_azimuth_first():
    azimuth, polar = 0.4, 1.1
    expected = -np.sqrt(3 / (8 * np.pi)) * np.sin(polar) * np.exp(1j * azimuth)
    assert reference._sph_harm(1, 1, azimuth, polar) == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "package"), [("LBP2D", "scikit-image"), ("LBP3D", "trimesh")])
def test_a_missing_library_is_named(kind, package, monkeypatch):
    monkeypatch.setattr(reference, "find_spec", lambda name: name == "radiomics")
    assert f"`pip install {package}`" in refusal(make_extractor, {"imageType": {kind: {}}})


@pytest.mark.parametrize(
    ("params", "hint"),
    [
        ({"setting": {"binWith": 5}}, "'setting.binWith' (did you mean 'binWidth'?)"),
        ({"settings": {}}, "did you mean 'setting'?"),
        ({"binWidth": 5}, "belongs in"),
        ({"imageType": {"LoG": {"sigmas": [1]}}}, "did you mean 'sigma'?"),
        ({"imageType": {"log": {}}}, "did you mean 'LoG'?"),
        ({"featureClass": {"GLCM": None}}, "did you mean 'glcm'?"),
        ({"featureClass": {"glcm": ["Contrst"]}}, "did you mean 'Contrast'?"),
        ({"setting": {"interpolator": "sitkBspline"}}, "did you mean 'sitkBSpline'?"),
        ({"setting": {"wavelet": "coiff1"}}, "did you mean 'coif1'?"),
        ({"setting": {"binWidth": 0}}, "setting.binWidth: Input should be greater than 0"),
        ({"setting": {"normalize": "no"}}, "setting.normalize: Input should be a valid boolean"),
        ({"setting": {"resampledPixelSpacing": [1, 1]}}, "at least 3 items"),
        ({"setting": {"distances": [1, 1]}}, "listed twice"),
    ],
    ids=str,
)
def test_a_mistake_in_the_parameters_is_explained(params, hint):
    assert hint in refusal(make_extractor, params)


@pytest.mark.parametrize(
    ("params", "kind", "setting"),
    [
        ({"imageType": {"LoG": {}}}, parameters.MISSING_RADIOMICS_SETTING, "sigma"),
        ({"featureClass": {"shape2D": None}}, parameters.MISSING_RADIOMICS_SETTING, "force2D"),
        ({"setting": {"preCrop": True}}, parameters.UNSUPPORTED_RADIOMICS_SETTING, "preCrop"),
        ({"featureClass": {"glcm": ["Contrst"]}}, parameters.UNKNOWN_RADIOMICS_NAME, "Contrst"),
    ],
    ids=str,
)
def test_a_problem_with_the_parameters_has_its_kind_and_names_the_setting(params, kind, setting):
    problem = only_problem(make_extractor, params)
    assert problem.kind == kind
    assert setting in problem.message


def test_empty_tables_and_retired_features_are_accepted():
    classes = {"glcm": ["Homogeneity1", "Id"], "firstorder": ["StandardDeviation"]}
    setting = {"resampledPixelSpacing": None, "weightingNorm": None, "label": 3}
    image_types = {"Original": None, "LoG": {"sigma": [1, 2.0]}}
    extractor = make_extractor({"setting": setting, "imageType": image_types, "featureClass": classes})
    assert set(extract_exactly(extractor, *lesion(0))) == {
        f"{image}_{feature}"
        for image in ("original", "log-sigma-1-mm-3D", "log-sigma-2-0-mm-3D")
        for feature in ("glcm_Id", "firstorder_StandardDeviation")
    }


@pytest.mark.parametrize(
    ("params", "hint"),
    [
        ({"setting": {"force2D": True}, "featureClass": {"shape2D": None}}, "one slice"),
        ({"setting": {"resegmentRange": [5, 6]}}, "resegmentRange"),
        ({"setting": {"distances": [99]}}, "neighbouring voxels"),
        ({"imageType": {"Square": {}}}, "image of zeros"),
    ],
    ids=str,
)
def test_a_region_that_cannot_be_measured_says_why(params, hint):
    ones = np.ones((4, 4, 4), np.uint8)
    problem = only_problem(extract_exactly, make_extractor(params), volume(0.0 * ones), volume(ones))
    assert problem.kind == UNMEASURABLE_REGION
    assert hint in problem.message


def features_of_one_patient(tmp_path, *more):
    benchmark = image_cohort(tmp_path, image_rows(tmp_path, patients=1))
    done = cli("features", "--benchmark", benchmark, "--out", "features.csv", *more)
    assert done.returncode == 0, done.stderr
    return done.stdout, {name: float(value) for name, value in list(read_rows("features.csv")[0].items())[2:]}


def test_the_usual_features_never_import_pyradiomics(tmp_path):
    printed, _ = features_of_one_patient(tmp_path)
    receipts = [json.loads(path.read_text())["receipt"] for path in tmp_path.rglob("extract/*/.contents.json")]
    assert receipts and "PyRadiomics" not in printed
    for receipt in receipts:
        assert "numba" in receipt["modules"] and not {"radiomics", "pykwalify"} & set(receipt["modules"])
        assert receipt["output"]["settings"]["engine"] == "mvi-zoo"


@needs_pyradiomics
@pytest.mark.thorough
def test_a_reviewer_can_check_the_table_with_pyradiomics(tmp_path):
    _, ours = features_of_one_patient(tmp_path)
    printed, stock = features_of_one_patient(tmp_path, "--engine", "pyradiomics")
    assert "computed by PyRadiomics" in printed
    assert_equal(ours, stock)


def test_the_methods_text_names_the_engine_of_each_entry():
    settings = describe(make_extractor({}), False) | {"features": 107}
    rows = [
        SimpleNamespace(name="usual", radiomics={"ct": settings}),
        SimpleNamespace(name="rare", radiomics={"ct": settings | {"engine": "pyradiomics"}}),
    ]
    text = " ".join(methods._radiomics(SimpleNamespace(rows=rows)))
    assert "of usual were computed by mvi-zoo's own" in text and "of rare were computed by PyRadiomics" in text
