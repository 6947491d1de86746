"""Regions with hundreds or thousands of grey levels."""

import tracemalloc

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array

from harness.errors import InputError
from harness.imaging import radiomics
from harness.imaging.radiomics import StandardExtractor, extract_exactly, make_extractor
from harness.imaging.radiomics_engine import glcm, glcm_sparse
from tests.helpers import volume
from tests.imaging.lesions import assert_equal, needs_pyradiomics

EACH_VALUE_A_LEVEL = {"setting": {"binWidth": 1}}
GLCM_ALONE = EACH_VALUE_A_LEVEL | {"featureClass": {"glcm": None}}


def whole(voxels):
    """Gives the image, and a mask that covers all of it."""
    return volume(voxels.astype(np.int32)), volume(np.ones(voxels.shape, np.uint8))


def noise(levels, shape):
    return np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) % levels


def smooth():
    field = gaussian_filter(np.random.default_rng(0).normal(size=(16, 16, 16)), 2)
    return 120 * (field - field.min()) / np.ptp(field)


def with_rare_levels():
    voxels = noise(70, (70, 70, 70))
    voxels[30:32, 30:32, 30:32] = 500
    return voxels


def with_one_pair_across_slices():
    inside = np.zeros((2, 10, 10), np.uint8)
    inside[0] = inside[1, 0, 0] = 1
    voxels = noise(90, inside.shape)
    voxels[:, 0, 0] = 7
    return volume(voxels.astype(np.int32)), volume(inside)


REGIONS = {
    "noise": lambda: whole(noise(100, (12, 12, 12))),
    "smooth": lambda: whole(smooth()),
    "each level once": lambda: whole(noise(125, (5, 5, 5))),
    "gaps between levels": lambda: whole(3 * noise(80, (1, 30, 30))),
    "rare levels": lambda: whole(with_rare_levels()),
    "one pair across slices": with_one_pair_across_slices,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("engine", ["mvi-zoo", pytest.param("pyradiomics", marks=needs_pyradiomics)])
@pytest.mark.parametrize("region", REGIONS)
def test_sparse_matrices_give_the_values_of_dense_ones(region, engine, monkeypatch):
    image, mask = REGIONS[region]()
    expected = make_extractor(GLCM_ALONE, engine).execute(image, mask)
    monkeypatch.setattr(glcm, "MAX_DENSE_CELLS", 0)
    monkeypatch.delattr(glcm, "_from_dense_matrices")
    assert_equal(make_extractor(GLCM_ALONE).execute(image, mask), expected)


@pytest.mark.parametrize(
    ("corner", "expected"),
    [([[0, 1], [1, 0]], 1), ([[2, 2], [2, 2]], 0), ([[2, 0], [0, 2]], 1), ([[6, 2], [2, 6]], 0.5)],
)
def test_the_mcc_of_a_direction_in_which_only_two_levels_have_pairs(corner, expected):
    counts = np.zeros((500, 500), np.uint32)
    counts[:2, :2] = corner
    assert glcm_sparse.mcc(csr_array(counts)) == pytest.approx(expected, abs=1e-7)


def test_3400_levels_take_less_memory_than_one_dense_matrix():
    extractor = make_extractor(EACH_VALUE_A_LEVEL)
    extractor.execute(*whole(noise(500, (8, 8, 8))))  # so that imports are not counted
    tracemalloc.start()
    try:
        features = extractor.execute(*whole(noise(3400, (20, 20, 17))))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert features["original_firstorder_Entropy"] == pytest.approx(np.log2(3400))
    assert np.isfinite(list(features.values())).all()
    assert peak < 3400**2


def test_too_many_levels_are_refused_without_trying_finer_grids(monkeypatch):
    monkeypatch.delattr(radiomics, "_refined")
    extractor = StandardExtractor({"setting": {"binWidth": 1, "resampledPixelSpacing": None}}, "ct", 1.0)
    with pytest.raises(InputError, match=r"10,001 grey levels.*allow 10,000.*raise binWidth, or set a binCount"):
        extractor.extract(*whole(noise(10_001, (22, 22, 22))), "tumour")


def test_first_order_features_have_no_such_limit():
    extractor = make_extractor(EACH_VALUE_A_LEVEL | {"featureClass": {"firstorder": ["Entropy"]}})
    features = extract_exactly(extractor, *whole(noise(2**17, (32, 64, 64))))
    assert features == {"original_firstorder_Entropy": pytest.approx(17)}


@needs_pyradiomics
def test_pyradiomics_is_not_given_more_levels_than_memory_holds():
    with pytest.raises(InputError, match=r"3,400 grey levels, for which PyRadiomics needs about \d+ GB.*binCount"):
        extract_exactly(make_extractor(GLCM_ALONE, "pyradiomics"), *whole(noise(3400, (20, 20, 17))))
