"""Beside the fastest extractor we know of. It needs Python 3.12 and `pip install pictologics`; its values differ."""

from itertools import product

import numba
import numpy as np
import pytest
import SimpleITK as sitk

from benchmarks.speed.scans import LESIONS
from benchmarks.speed.timing import compare
from harness.imaging.radiomics import extract_exactly, make_extractor

pictologics = pytest.importorskip("pictologics")

SIGMAS = [1.0, 2.0, 3.0]


def ours(image, mask):
    extractor = make_extractor({"imageType": {"Original": {}, "LoG": {"sigma": SIGMAS}, "Wavelet": {}}})
    return lambda: list(extract_exactly(extractor, image, mask).values())


def theirs(image, mask):
    numba.set_num_threads(1)
    filters = [{"type": "log", "sigma_mm": sigma} for sigma in SIGMAS]
    filters += [{"type": "wavelet", "wavelet": "coif1", "decomposition": "".join(d)} for d in product("LH", repeat=3)]
    pipeline, names = pictologics.RadiomicsPipeline(load_standard=False), []
    for index, chosen in enumerate([None, *filters]):
        families = ["intensity", "texture"] if chosen else ["intensity", "texture", "morphology"]
        steps = [{"step": "filter", "params": chosen}] if chosen else []
        steps.append({"step": "discretise", "params": {"method": "FBS", "bin_width": 25, "min_val": -250}})
        steps.append({"step": "extract_features", "params": {"families": families}})
        names.append(str(index))
        pipeline.add_config(names[-1], steps)
    pair = [
        pictologics.Image(sitk.GetArrayFromImage(v).T.astype(float, "C"), v.GetSpacing(), (0, 0, 0))
        for v in (image, mask)
    ]
    return lambda: np.concatenate(list(pipeline.run(*pair, config_names=names).values()))


@pytest.mark.parametrize("lesion", LESIONS)
def test_pictologics(lesion):
    scan = LESIONS[lesion]()
    peer = theirs(*scan)
    peer()  # Its kernels are compiled on first use.
    for values in compare(f"pictologics, {lesion}", ours(*scan), peer, peer_rounds=7):
        assert np.isfinite(values).sum() > 1000
