"""Our engine against PyRadiomics itself."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from harness.imaging.geometry import image_like
from harness.imaging.radiomics import make_extractor
from harness.imaging.radiomics_engine import glcm, names
from harness.imaging.radiomics_engine.parameters import CLASSES
from tests.helpers import volume
from tests.imaging.lesions import FILTERS, POINTWISE, assert_equal, needs_pyradiomics, scan

pytestmark = [
    needs_pyradiomics,
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # PyRadiomics', on tiny regions
]
NO_SHRINKING = [Phase.explicit, Phase.generate]


def assert_as_stock(image, mask, filters=FILTERS, classes=None, **setting):
    """Checks that both engines give the same features, or that both refuse. It gives the number of features."""
    params = {"imageType": filters, "setting": setting, "featureClass": classes}
    ours = make_extractor(params)
    stock = make_extractor(params, "pyradiomics")
    assert ours.engine == "mvi-zoo"
    try:
        expected = stock.execute(image, mask)
    except (ValueError, RuntimeError):
        with pytest.raises(ValueError, match=r"mask|voxel"):
            ours.execute(image, mask)
        return 0
    assert_equal(ours.execute(image, mask), expected)
    return len(expected)


LESIONS = st.builds(
    scan,
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(3, 16), st.integers(5, 50), st.integers(5, 50)),
    spacing=st.tuples(*[st.sampled_from([0.5, 0.76, 1.0, 2.0, 2.5, 3.0])] * 3),
    dtype=st.sampled_from(["int16", "float32", "float64", "int32"]),
    centre=st.tuples(*[st.sampled_from([0, 0.1, 0.5, 0.9, 1])] * 3),
    radius=st.sampled_from([7, 4, 2]),
)
SETTINGS = st.fixed_dictionaries(
    {"normalizeScale": st.just(100)},
    optional={
        "binWidth": st.sampled_from([7.3, 10, 50, 400]),
        "binCount": st.sampled_from([None, 1, 2, 8, 32]),
        "normalize": st.booleans(),
        "removeOutliers": st.just(3),
        "resampledPixelSpacing": st.sampled_from([[1, 1, 1], [2, 2, 2], [1.5, 1.5, 0]]),
        "padDistance": st.sampled_from([0, 10]),
        "resegmentRange": st.sampled_from([[-1, 60], [0.2], [-3, 3]]),
        "resegmentMode": st.sampled_from(["sigma", "relative"]),
        "resegmentShape": st.booleans(),
        "force2D": st.booleans(),
        "force2Ddimension": st.integers(0, 2),
        "distances": st.sampled_from([[1, 2], [2], [3, 1]]),
        "gldm_a": st.integers(0, 2),
        "voxelArrayShift": st.just(300),
        "wavelet": st.sampled_from(["haar", "db2", "bior1.3", "sym4"]),
        "gradientUseSpacing": st.booleans(),
    },
)


def check_settings(lesion, setting):
    filters = {"Original": {}, "Gradient": {}, "Logarithm": {}, "LoG": {"sigma": [2]}, "Wavelet": {}}
    assert_as_stock(*lesion, filters, **setting)


@settings(max_examples=15, phases=NO_SHRINKING)
@given(LESIONS, SETTINGS)
def test_any_settings(lesion, setting):
    check_settings(lesion, setting)


@pytest.mark.thorough
@settings(max_examples=200, phases=NO_SHRINKING)
@given(LESIONS, SETTINGS)
def test_many_more_settings(lesion, setting):
    check_settings(lesion, setting)


@settings(max_examples=20, phases=NO_SHRINKING)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(3, 24), st.integers(5, 90), st.integers(5, 90)),
    spacing=st.tuples(*[st.sampled_from([0.5, 0.76, 1.0, 2.0, 2.5, 3.0, 5.0])] * 3),
    dtype=st.sampled_from(["int16", "float32", "float64"]),
    centre=st.tuples(*[st.sampled_from([0, 0.1, 0.5, 0.9, 1])] * 3),
    radius=st.sampled_from([6, 3, 1.5]),
    resampling=st.sampled_from([None, [1, 1, 1], [2, 2, 2], [1.5, 1.5, 0]]),
    normalize=st.booleans(),
)
@example(336, (11, 78, 20), (3.0, 0.76, 1.0), "float32", (0.9, 0.9, 1), 1.5, None, True)
def test_any_shape_spacing_and_position(seed, shape, spacing, dtype, centre, radius, resampling, normalize):
    setting = {"normalize": normalize, "normalizeScale": 100}
    if resampling:
        setting["resampledPixelSpacing"] = resampling
    filters = FILTERS | {"LoG": {"sigma": [1.0, 3.0]}}
    assert_as_stock(*scan(seed, shape, spacing, dtype, centre, radius), filters, **setting)


@settings(max_examples=150, phases=NO_SHRINKING)
@given(seed=st.integers(0, 9999), shape=st.tuples(*[st.integers(1, 4)] * 3), levels=st.integers(1, 5))
def test_a_handful_of_voxels(seed, shape, levels):
    random = np.random.default_rng(seed)
    image = random.integers(levels, size=shape) * 30
    mask = random.random(shape) < 0.6
    assert_as_stock(volume(image.astype("i2")), volume(mask.astype("u1")), {"Original": {}}, minimumROIDimensions=1)


@settings(max_examples=30, phases=NO_SHRINKING)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(*[st.integers(3, 14)] * 3),
    spacing=st.tuples(*[st.floats(0.4, 6)] * 3),
    filled=st.floats(0.3, 1),
)
def test_the_mesh_of_any_mask(seed, shape, spacing, filled):
    mask = volume((np.random.default_rng(seed).random(shape) < filled).astype("u1"), spacing=spacing)
    assert_as_stock(mask, mask, {"Original": {}}, {"shape": list(names.FEATURES["shape"])})


@settings(max_examples=20, phases=NO_SHRINKING)
@given(seed=st.integers(0, 999), spacing=st.tuples(*[st.floats(0.4, 6)] * 3), filled=st.floats(0.3, 1))
def test_the_outline_of_any_slice(seed, spacing, filled):
    inside = np.zeros((3, 9, 12), "u1")
    inside[1] = np.random.default_rng(seed).random((9, 12)) < filled
    mask = volume(inside, spacing=spacing)
    classes = {"shape2D": list(names.FEATURES["shape2D"])}
    assert assert_as_stock(mask, mask, {"Original": {}}, classes, force2D=True) == 10


def test_a_large_region_whose_rarest_levels_touch():
    voxels = np.random.default_rng(0).integers(0, 75, (70, 70, 70), "i2")
    voxels[30:32, 30:32, 30:32] = 500
    assert 1 / voxels.size / 2 < glcm.LEAST_SHARE
    assert assert_as_stock(volume(voxels), volume(np.ones(voxels.shape, "u1")), {"Original": {}}, {"glcm": None}) == 24


@pytest.mark.parametrize("setting", [{"correctMask": True}, {"resampledPixelSpacing": [1, 1, 1]}, {}], ids=str)
def test_a_mask_on_another_grid(setting):
    image, mask = scan(0)
    assert assert_as_stock(image, mask[2:, 3:, 1:], {"Original": {}}, **setting) == (107 if setting else 0)


def test_a_turned_volume_is_resampled_alike():
    image, mask = scan(3, dtype="float32")
    for turned in (image, mask):
        turned.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, -0.1, 0.4).GetMatrix())
    assert assert_as_stock(image, mask, POINTWISE, resampledPixelSpacing=[1.1, 1.1, 1.1]) == 479


def test_the_names_are_all_that_pyradiomics_knows():
    from radiomics import getFeatureClasses

    stock_names = {name: set(feature_class.getFeatureNames()) for name, feature_class in getFeatureClasses().items()}
    our_names = {name: {*features, *names.RETIRED.get(name, ())} for name, features in names.FEATURES.items()}
    assert stock_names == our_names
    assert set(stock_names) == {*CLASSES, "shape2D"}


def test_an_image_that_is_flat_around_the_lesion():
    image, mask = scan(0, shape=(12, 60, 60))
    voxels = sitk.GetArrayFromImage(image)
    voxels[:, 3:] = 77
    assert assert_as_stock(image_like(voxels, image), mask) == 1688


@pytest.mark.parametrize("setting", [{"resampledPixelSpacing": [1, 1, 1]}, {"binCount": 32}], ids=str)
@pytest.mark.parametrize("tissue", [45, 78])
def test_a_lesion_in_a_background_of_zeros(setting, tissue):
    image, mask = scan(0, shape=(12, 20, 200), dtype="float32")
    voxels = sitk.GetArrayFromImage(image)
    voxels[:, :, tissue:] = 0
    assert assert_as_stock(image_like(voxels, image), mask, {"Original": {}, "LoG": {"sigma": [1.0]}}, **setting) == 200


def test_a_sigma_far_below_the_slice_thickness():
    assert assert_as_stock(*scan(0, spacing=(1, 1, 8)), {"LoG": {"sigma": [0.3, 1.0]}}) == 200


def test_a_mask_of_fractions():
    image, mask = scan(0)
    fractions = sitk.GetArrayFromImage(mask) * np.where(np.arange(31) % 4, 1, 0.5)
    assert assert_as_stock(image, image_like(fractions, mask), {"Original": {}}) == 107


@pytest.mark.parametrize(
    "setting",
    [
        {"binCount": 16},
        {"voxelArrayShift": 1000},
        {"distances": [1, 2]},
        {"force2D": True},
        {"gldm_a": 1},
        {"resegmentRange": [0, 90]},
        {"normalize": True, "normalizeScale": 100, "removeOutliers": 2},
        {"resampledPixelSpacing": [1, 1, 1], "interpolator": "sitkLinear"},
        {"resampledPixelSpacing": [1, 1, 1], "interpolator": "sitkLanczosWindowedSinc"},
        {"resampledPixelSpacing": [0.8, 0.8, 2.5]},
        {"wavelet": "db4", "level": 2},
        {"wavelet": "haar", "start_level": 1},
    ],
    ids=str,
)
def test_other_settings(setting):
    filters = {"Original": {}, "Wavelet": {"binWidth": 10}, "Gradient": {}}
    assert assert_as_stock(*scan(1, shape=(12, 50, 51)), filters, **setting) >= 572


def test_chosen_features_only():
    classes = {"shape": ["Sphericity"], "firstorder": ["StandardDeviation"], "glcm": ["MCC", "Idn"]}
    assert assert_as_stock(*scan(2), POINTWISE, classes) == 16


def real_pair(image_path, mask_path):
    image = sitk.ReadImage(image_path)
    mask = sitk.ReadImage(mask_path)
    return image, sitk.Resample(mask > 0, image, sitk.Transform(), sitk.sitkNearestNeighbor)


BOTH_GRIDS = pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [2, 2, 2]}], ids=["native", "2 mm"])


@BOTH_GRIDS
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("reference/pyradiomics/brain1_image.nrrd", "reference/pyradiomics/brain1_label.nrrd"),
        ("reference/pyradiomics/breast1_image.nrrd", "reference/pyradiomics/breast1_label.nrrd"),
        ("sarcoma_mr_pet/STS_003/pet.nii.gz", "sarcoma_mr_pet/STS_003/pet_mask.nii.gz"),
        ("lidc_nodules/image/LIDC-IDRI-0004_R_1.nii.gz", "lidc_nodules/mask/LIDC-IDRI-0004_R_1.nii.gz"),
    ],
    ids=["brain MR", "breast MR", "sarcoma PET", "lung CT"],
)
def test_real_images(data, image, mask, setting):
    assert assert_as_stock(*real_pair(data / image, data / mask), **setting) > 1000


@pytest.mark.slow
@BOTH_GRIDS
def test_every_fourth_lesion_of_the_real_cohorts(data, setting):
    pairs = [(path, path.parents[1] / "mask" / path.name) for path in sorted(data.glob("lidc_nodules/image/*"))][::4]
    for patient in sorted(data.glob("sarcoma_mr_pet/STS_*"))[::4]:
        pairs += [(mask.with_name(mask.name.replace("_mask", "")), mask) for mask in patient.glob("*_mask.nii.gz")]
    compared = [assert_as_stock(*real_pair(*pair), **setting) for pair in pairs]
    assert np.count_nonzero(compared) > 150
