"""The extractors against PyRadiomics' published baselines, and the project's standard settings."""

import ast
import csv
from importlib.util import find_spec

import numpy as np
import pytest
import SimpleITK as sitk

from harness.entries import select_entries
from harness.errors import InputError
from harness.imaging.radiomics import UNMEASURABLE_REGION, StandardExtractor, extract_exactly, make_extractor
from harness.imaging.radiomics_engine.parameters import CLASSES, MISSING_RADIOMICS_SETTING
from harness.imaging.regions import region_mask
from tests.helpers import cli, image_cohort, image_rows, lesion, read_rows, volume, write_benchmark
from tests.imaging.lesions import assert_equal, needs_pyradiomics

CASES = ("brain1", "brain2", "breast1")


def baselines(data, feature_class):
    """Gives each test's column of PyRadiomics' baseline file, with its settings and values by name."""
    with (data / f"reference/pyradiomics/baseline/baseline_{feature_class}.csv").open() as file:
        names, *columns = zip(*csv.reader(file), strict=True)
    by_test = {column[0]: dict(zip(names, column, strict=True)) for column in columns}
    return {test: column for test, column in by_test.items() if column["diagnostics_Configuration_TestCase"] in CASES}


def assert_baseline(features, expected):
    for name, value in features.items():
        # PyRadiomics' current mesh differs from its own baseline by 0.1%, and a little with orientation.
        is_from_mesh = name.endswith(("MeshVolume", "Sphericity", "SurfaceArea", "SurfaceVolumeRatio"))
        assert value == pytest.approx(float(expected[name]), rel=0.01 if is_from_mesh else 1e-6), name


def files(data, case):
    return [data / f"reference/pyradiomics/{case}_{kind}.nrrd" for kind in ("image", "label")]


@pytest.mark.parametrize("feature_class", CLASSES)
def test_features_agree_with_pyradiomics_baselines(data, feature_class):
    for column in baselines(data, feature_class).values():
        all_settings = ast.literal_eval(column["diagnostics_Configuration_Settings"])
        settings = {name: value for name, value in all_settings.items() if value is not None}
        if "weightingNorm" in settings and not find_spec("radiomics"):
            continue
        extractor = make_extractor({"setting": settings, "featureClass": {feature_class: None}})
        image_path, mask_path = files(data, column["diagnostics_Configuration_TestCase"])
        features = extract_exactly(extractor, sitk.ReadImage(image_path), sitk.ReadImage(mask_path))
        assert_baseline(features, column)
        assert len(features) >= 5


def test_the_features_command_gives_the_baselines_for_unlabelled_patients(data, tmp_path):
    rows = [dict(zip(("id", "image", "mask"), (case, *files(data, case)), strict=True)) for case in CASES]
    benchmark = write_benchmark(tmp_path, rows, 'mask = "mask"', '[images]\nmr_t1 = "image"')
    (tmp_path / "params.yaml").write_text("setting: {binWidth: 25, voxelArrayShift: 2000}")
    done = cli("features", "--benchmark", benchmark, "--params", "params.yaml", "--out", "features.csv")
    assert done.returncode == 0, done.stderr
    for row in read_rows("features.csv"):
        expected = {}
        for feature_class in CLASSES:
            expected |= baselines(data, feature_class)[row["patient"]]
        features = {name.removeprefix("mr_t1_tumour_"): float(value) for name, value in list(row.items())[2:]}
        assert len(features) == 107
        assert_baseline(features, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [("setting: {binWith: 5}", "binWith"), ("setting: {preCrop: true}", "preCrop"), ("a: [", "YAML")],
)
def test_bad_parameters_are_named(tmp_path, text, message):
    benchmark = image_cohort(tmp_path, image_rows(tmp_path, patients=1))
    (tmp_path / "params.yaml").write_text(text)
    done = cli("features", "--benchmark", benchmark, "--params", "params.yaml", "--out", "features.csv")
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("engine", ["mvi-zoo", pytest.param("pyradiomics", marks=needs_pyradiomics)])
@pytest.mark.parametrize(
    ("setting", "ignored"),
    [({"resampledPixelSpacing": [2, 2, 2]}, {"preCrop": True}), ({"binCount": 16}, {"binWidth": None})],
    ids=["preCrop", "binWidth"],
)
def test_a_setting_that_pyradiomics_ignores_is_accepted(setting, ignored, engine):
    filters = {"imageType": {"Original": {}, "Square": {}}}
    expected = make_extractor(filters | {"setting": setting | ignored}, engine).execute(*lesion(0))
    assert_equal(make_extractor(filters | {"setting": setting}).execute(*lesion(0)), expected)
    assert_equal(make_extractor(filters | {"setting": setting | ignored}).execute(*lesion(0)), expected)


def test_the_standard_resampling_allows_pre_crop():
    cropping, plain = (StandardExtractor(params, "ct", 2.0) for params in ({"setting": {"preCrop": True}}, {}))
    assert cropping.extract(*lesion(0), "tumour") == plain.extract(*lesion(0), "tumour")


def test_each_image_type_needs_a_bin_width_or_a_bin_count():
    with pytest.raises(InputError, match="binWidth") as raised:
        make_extractor({"setting": {"binWidth": None}, "imageType": {"Original": {}, "Square": {"binCount": 8}}})
    assert [problem.kind for problem in raised.value.details] == [MISSING_RADIOMICS_SETTING]


def params_of(entry):
    return select_entries([entry])[0].radiomics_params["ct"]


@pytest.mark.parametrize(("entry", "count"), [("bagged_ann", 107), ("zot_svc", 1130), ("lasso_spectral_rf", 1688)])
def test_a_volume_of_two_slices_gets_every_feature_of_the_paper(entry, count):
    image, mask = (whole[:, :, 6:8] for whole in lesion(0))
    features = StandardExtractor(params_of(entry), "ct", 2.0).extract(image, mask, "tumour").features
    assert len(features) == count
    assert np.isfinite(list(features.values())).all()


def test_resampling_two_slices_reads_nothing_beyond_them():
    image, mask = (whole[:, :, 6:8] for whole in lesion(0))
    padded_image = sitk.ZeroFluxNeumannPad(image, [0, 0, 0], [0, 0, 1])
    padded_mask = sitk.ConstantPad(mask, [0, 0, 0], [0, 0, 1])
    extractor = StandardExtractor({}, "ct", 1.0)
    assert extractor.extract(image, mask, "tumour") == extractor.extract(padded_image, padded_mask, "tumour")


def test_padding_for_log_leaves_the_other_features_as_pyradiomics_gives_them():
    image, mask = (whole[:, :, 6:8] for whole in lesion(0))
    extractor = make_extractor({"imageType": {"Original": {}, "LoG": {"sigma": [3.0]}}, "setting": {"normalize": True}})
    stock = extractor.execute(image, mask)
    ours = extract_exactly(extractor, image, mask)
    assert (len(stock), len(ours)) == (107, 200)
    assert {name: ours[name] for name in stock} == pytest.approx(stock, rel=1e-9)


def test_a_single_voxel_is_measured_on_a_finer_grid():
    image, mask = lesion(0, radius_mm=1)
    extraction = StandardExtractor({}, "ct", 2.0).extract(image, mask, "tumour")
    assert extraction.refined
    assert extraction.features["original_shape_VoxelVolume"] == pytest.approx(1.5 * 1.5 * 3, rel=0.8)
    with pytest.raises(InputError, match="single voxel") as raised:
        extract_exactly(make_extractor({}), image, mask)
    assert [problem.kind for problem in raised.value.details] == [UNMEASURABLE_REGION]


def test_mri_features_ignore_gain_and_distant_tissue_but_ct_keeps_its_units():
    image, mask = lesion(0, radius_mm=6, shape=(14, 28, 80))
    voxels = sitk.GetArrayFromImage(image) * 4.0
    voxels[:, :, :4] = 2000
    for modality, ratio in (("mr", 1), ("ct", 4)):
        extractor = StandardExtractor({}, modality, 2.0)
        before, after = (extractor.extract(each, mask, "tumour").features for each in (image, volume(voxels)))
        assert after["original_firstorder_Mean"] == pytest.approx(ratio * before["original_firstorder_Mean"], rel=1e-5)


def test_features_ignore_storage_type_and_position():
    image, mask = lesion(0)
    origin = (0.1, -333.3, 7.7)
    moved_image = volume(sitk.GetArrayFromImage(image).astype("f8"), origin=origin)
    moved_mask = volume(sitk.GetArrayFromImage(mask).astype("u1"), origin=origin)
    extractor = StandardExtractor({}, "ct", 2.0)
    assert extractor.extract(moved_image, moved_mask, "tumour") == extractor.extract(image, mask, "tumour")


@pytest.mark.parametrize("params", [{}, {"imageType": {"Original": {"binWidth": 10, "label": 2}}}], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16"])
def test_an_image_that_reaches_the_top_of_its_type_is_binned_in_full(dtype, params):
    image, mask = lesion(0)
    voxels = np.minimum(sitk.GetArrayFromImage(image).clip(0).astype(int) - 130, 0) + np.iinfo(dtype).max
    narrow = extract_exactly(make_extractor(params), volume(voxels.astype(dtype)), mask)
    wide = extract_exactly(make_extractor(params), volume(voxels.astype("i4")), mask)
    assert narrow == wide
    assert narrow["original_firstorder_Entropy"] > 1


def test_regions_of_a_cube():
    voxels = np.zeros((21, 21, 21), np.uint8)
    voxels[8:13, 8:13, 8:13] = 1
    cube = volume(voxels, spacing=(1, 1, 2))
    zot, rim = (sitk.GetArrayFromImage(region_mask(cube, region)) for region in ("zot", "rim"))
    assert zot.sum() == 7**3 - 8 - 3**3  # A 3×3×3 ball lacks the eight corners.
    assert np.flatnonzero(rim[10, 10]).tolist() == [3, 4, 5, 6, 7, 13, 14, 15, 16, 17]
    assert np.flatnonzero(rim[:, 10, 10]).tolist() == [6, 7, 13, 14]


@pytest.mark.parametrize(("thickness", "through"), [(1, [6, 7, 8, 9, 11, 12, 13, 14]), (2, [7, 8, 12, 13]), (5, [])])
def test_the_zone_in_mm_is_as_wide_on_thick_slices_as_on_thin(thickness, through):
    voxels = np.zeros((21, 21, 21), np.uint8)
    voxels[8:13, 8:13, 8:13] = 1
    zone = sitk.GetArrayFromImage(region_mask(volume(voxels, spacing=(1, 1, thickness)), "zot_mm"))
    assert np.flatnonzero(zone[10, 10]).tolist() == [6, 7, 8, 9, 11, 12, 13, 14]
    assert np.flatnonzero(zone[:, 10, 10]).tolist() == through


@pytest.mark.parametrize("entry", ["zot_svc", "lasso_spectral_rf"])
def test_every_filtered_image_keeps_enough_grey_levels(entry):
    features = StandardExtractor(params_of(entry), "ct", 2.0).extract(*lesion(0, 12), "tumour").features
    entropies = [
        value for name, value in features.items() if name.endswith("firstorder_Entropy") and "original" not in name
    ]
    assert len(entropies) >= 11 and min(entropies) > 2  # Two grey levels have at most 1 bit.


def test_pyradiomics_own_normalisation_is_scaled_to_suit_the_standard_bins():
    extraction = StandardExtractor({"setting": {"normalize": True}}, "mr", 2.0).extract(*lesion(0), "tumour")
    assert extraction.features["original_firstorder_Entropy"] > 4
