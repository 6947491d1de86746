"""Our radiomics engine beside PyRadiomics, on the same features. Their values must agree."""

from functools import partial

import pytest

from benchmarks.speed.scans import SCAN_LOADERS
from benchmarks.speed.timing import time_in_turns
from harness.entries import select_entries
from harness.imaging.radiomics import extract_exactly, make_extractor
from tests.imaging.lesions import assert_equal

pytest.importorskip("radiomics.featureextractor", reason="needs the extra `pyradiomics`")

FEATURE_COUNT = 1688
SPACING_BY_GRID = {"1 mm": [1, 1, 1], "native": None}
CASES = [("1 mm", lesion) for lesion in SCAN_LOADERS]
# On the native grid PyRadiomics filters the whole volume, which takes half a minute whatever the lesion.
CASES.append(("native", "synthetic CT, 60 mm"))


@pytest.mark.parametrize(("grid", "lesion"), CASES)
def test_1688_features(grid, lesion):
    (entry,) = select_entries(["lasso_spectral_rf"])
    params = {**entry.radiomics_params["ct"], "setting": {"resampledPixelSpacing": SPACING_BY_GRID[grid]}}
    image, mask = SCAN_LOADERS[lesion]()
    ours = partial(extract_exactly, make_extractor(params, "mvi-zoo"), image, mask)
    pyradiomics = partial(extract_exactly, make_extractor(params, "pyradiomics"), image, mask)

    title = f"PyRadiomics, {grid} grid, {lesion}"
    peer_rounds = 3 if "20 mm" in lesion else 1
    our_features, their_features = time_in_turns(title, ours, pyradiomics, peer_rounds=peer_rounds, rounds=5)
    assert len(our_features) == FEATURE_COUNT
    assert_equal(our_features, their_features)
