from functools import partial

import pytest

from benchmarks.speed.scans import LESIONS
from benchmarks.speed.timing import compare
from harness.entries import select_entries
from harness.imaging.radiomics import extract_exactly, make_extractor
from tests.imaging.lesions import assert_equal

pytest.importorskip("radiomics.featureextractor", reason="needs the extra `pyradiomics`")

ALL_1688 = select_entries(["lasso_spectral_rf"])[0].radiomics_params["ct"]
# On the native grid PyRadiomics filters the whole volume, which takes half a minute whatever the lesion.
CASES = [*(("1 mm", lesion) for lesion in LESIONS), ("native", "synthetic CT, 60 mm")]


@pytest.mark.parametrize(("grid", "lesion"), CASES)
def test_1688_features(grid, lesion):
    params = {**ALL_1688, "setting": {"resampledPixelSpacing": [1, 1, 1] if grid == "1 mm" else None}}
    scan = LESIONS[lesion]()
    ours, stock = (partial(extract_exactly, make_extractor(params, own), *scan) for own in ("mvi-zoo", "pyradiomics"))
    found, expected = compare(f"PyRadiomics, {grid} grid, {lesion}", ours, stock, 3 if "20 mm" in lesion else 1, 5)
    assert len(found) == 1688
    assert_equal(found, expected)
