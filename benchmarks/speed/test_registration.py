"""The registration of one CT phase to another, at clinical size."""

import time

import numpy as np
import pytest
import SimpleITK as sitk

from benchmarks.speed.scans import abdomen
from harness.imaging.registration import register

SHIFT_MM = (3.0, -5.0, 30.0)
PADDING = (0, 0, 10)
"""At either end, so that the 80 slices become 100."""


@pytest.mark.benchmark(group="registration at 512×512×100, CPU time", timer=time.process_time)
@pytest.mark.parametrize("lesion_mm", [24, 100])
def test_registration(benchmark, lesion_mm):
    scan = abdomen(lesion_mm)
    reference = sitk.MirrorPad(scan.image, PADDING, PADDING)
    lesion = sitk.MirrorPad(scan.mask, PADDING, PADDING)
    image = sitk.AdditiveGaussianNoise(reference, 20, seed=1)
    image.SetOrigin(np.add(image.GetOrigin(), SHIFT_MM))
    registration = benchmark.pedantic(register, (reference, lesion, image), rounds=7)
    assert registration.transform.GetTranslation() == pytest.approx(SHIFT_MM, abs=1)
