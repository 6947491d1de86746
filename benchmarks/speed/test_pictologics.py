"""Beside the fastest extractor we know of. It needs Python 3.12 and `pip install pictologics`; its values differ."""

from collections.abc import Callable
from itertools import product

import numba
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.typing import ArrayLike

from benchmarks.speed.scans import SCAN_LOADERS, OutlinedScan
from benchmarks.speed.timing import time_in_turns
from harness.imaging.radiomics import extract_exactly, make_extractor

pictologics = pytest.importorskip("pictologics")

SIGMAS_MM = [1.0, 2.0, 3.0]
LEAST_FINITE_FEATURES = 1000


def our_extraction(scan: OutlinedScan) -> Callable[[], ArrayLike]:
    extractor = make_extractor({"imageType": {"Original": {}, "LoG": {"sigma": SIGMAS_MM}, "Wavelet": {}}})
    return lambda: list(extract_exactly(extractor, scan.image, scan.mask).values())


def pictologics_extraction(scan: OutlinedScan) -> Callable[[], ArrayLike]:
    numba.set_num_threads(1)
    pipeline = pictologics.RadiomicsPipeline(load_standard=False)
    steps_by_name = {str(index): steps for index, steps in enumerate(_steps_for_each_filter())}
    for name, steps in steps_by_name.items():
        pipeline.add_config(name, steps)
    image = _as_pictologics_image(scan.image)
    mask = _as_pictologics_image(scan.mask)

    def extract() -> np.ndarray:
        features_by_name = pipeline.run(image, mask, config_names=list(steps_by_name))
        return np.concatenate(list(features_by_name.values()))

    return extract


def _steps_for_each_filter() -> list[list[dict]]:
    """The same work as ours: the original image with its shape, and then each filtered image."""
    filters = [{"type": "log", "sigma_mm": sigma} for sigma in SIGMAS_MM]
    for bands in product("LH", repeat=3):
        filters.append({"type": "wavelet", "wavelet": "coif1", "decomposition": "".join(bands)})

    step_lists = [_measuring_steps(["intensity", "texture", "morphology"])]
    for params in filters:
        step_lists.append([{"step": "filter", "params": params}, *_measuring_steps(["intensity", "texture"])])
    return step_lists


def _measuring_steps(families: list[str]) -> list[dict]:
    return [
        {"step": "discretise", "params": {"method": "FBS", "bin_width": 25, "min_val": -250}},
        {"step": "extract_features", "params": {"families": families}},
    ]


def _as_pictologics_image(image: sitk.Image) -> "pictologics.Image":
    voxels_xyz = sitk.GetArrayFromImage(image).T.astype(float, order="C")
    origin = (0, 0, 0)
    return pictologics.Image(voxels_xyz, image.GetSpacing(), origin)


@pytest.mark.parametrize("lesion", SCAN_LOADERS)
def test_pictologics(lesion):
    scan = SCAN_LOADERS[lesion]()
    peer = pictologics_extraction(scan)
    peer()  # Its kernels are compiled on first use.
    for features in time_in_turns(f"pictologics, {lesion}", our_extraction(scan), peer, peer_rounds=7):
        assert np.isfinite(features).sum() > LEAST_FINITE_FEATURES
