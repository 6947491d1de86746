"""The default extraction against `RadiomicsFeatureExtractor.execute`."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from radiomics.shape import RadiomicsShape
from scipy.ndimage import gaussian_filter

from harness.imaging import fast_radiomics
from harness.imaging.fast_radiomics.shape import Shape
from harness.imaging.geometry import image_like
from harness.imaging.radiomics import make_extractor
from tests.helpers import volume

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # PyRadiomics', on tiny regions
POINTWISE = {kind: {} for kind in ("Original", "Square", "SquareRoot", "Logarithm", "Exponential")}
FILTERS = POINTWISE | {"Wavelet": {}, "LoG": {"sigma": [1.0, 2.0, 3.0, 4.0, 5.0]}}


def assert_equal(found, expected):
    # LoG images are single precision, and one voxel's last bit shows in a tiny lesion's skewness near zero.
    floors = {name: 1e-6 for name in expected if name.startswith("log-") and name.endswith("Skewness")}
    assert {name: float(np.real(value)) for name, value in found.items()} == {
        name: pytest.approx(float(np.real(value)), rel=1e-6, abs=floors.get(name, 1e-9), nan_ok=True)
        for name, value in expected.items()
    }


def assert_as_stock(image, mask, filters=FILTERS, classes=None, **setting):
    extractor = make_extractor(
        {"imageType": filters, "setting": setting} | ({"featureClass": classes} if classes else {})
    )
    try:
        expected = extractor.execute(image, mask)
    except ValueError:
        with pytest.raises(ValueError, match=r"mask|voxel"):
            fast_radiomics.execute(extractor, image, mask)
        return 0
    assert_equal(fast_radiomics.execute(extractor, image, mask), expected)
    return len(expected)


def scan(seed, shape=(12, 30, 31), spacing=(0.8, 0.8, 2.5), dtype="int16", centre=(0.5, 0.5, 0.5), radius=5):
    """Noise with a ragged lesion, whose centre is given as shares of the volume."""
    random = np.random.default_rng(seed)
    voxels = 40 + gaussian_filter(random.normal(0, 150, shape), 0.7)
    voxels[:, :2] -= 1000
    offsets = np.indices(shape).T - np.round(np.multiply(centre, np.subtract(shape, 1)))
    distance = np.linalg.norm(offsets * spacing[::-1], axis=-1).T
    inside = distance <= radius * random.uniform(0.6, 1.2, shape)
    return (
        volume(each, spacing=spacing, origin=(-101.3, 7.7, 33.1))
        for each in (voxels.astype(dtype), inside * np.uint8(1))
    )


@settings(max_examples=30, phases=[Phase.explicit, Phase.generate])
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
    setting = {"normalize": normalize, "normalizeScale": 100} | (
        {"resampledPixelSpacing": resampling} if resampling else {}
    )
    filters = FILTERS | {"LoG": {"sigma": [1.0, 3.0]}}
    assert_as_stock(*scan(seed, shape, spacing, dtype, centre, radius), filters, **setting)


@settings(max_examples=100)
@given(seed=st.integers(0, 9999), shape=st.tuples(*[st.integers(1, 4)] * 3), levels=st.integers(1, 5))
def test_a_handful_of_voxels(seed, shape, levels):
    random = np.random.default_rng(seed)
    image, mask = random.integers(levels, size=shape) * 30, random.random(shape) < 0.6
    assert_as_stock(volume(image.astype("i2")), volume(mask.astype("u1")), {"Original": {}}, minimumROIDimensions=1)


@settings(max_examples=30)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(*[st.integers(3, 14)] * 3),
    spacing=st.tuples(*[st.floats(0.4, 6)] * 3),
    filled=st.floats(0.3, 1),
)
def test_the_mesh_of_any_mask(seed, shape, spacing, filled):
    mask = volume((np.random.default_rng(seed).random(shape) < filled).astype("u1"), spacing=spacing)
    assert_equal(Shape(mask, mask).execute(), RadiomicsShape(mask, mask).execute())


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
        {"weightingNorm": "euclidean"},
        {"symmetricalGLCM": False},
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
    image, mask = sitk.ReadImage(image_path), sitk.ReadImage(mask_path)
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
