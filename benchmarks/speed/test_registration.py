import time

import numpy as np
import pytest
import SimpleITK as sitk

from benchmarks.speed.scans import abdomen
from harness.imaging.registration import register

SHIFT = (3.0, -5.0, 30.0)


@pytest.mark.benchmark(group="registration at 512×512×100, CPU time", timer=time.process_time)
@pytest.mark.parametrize("lesion_mm", [24, 100])
def test_registration(benchmark, lesion_mm):
    reference, lesion = (sitk.MirrorPad(volume, (0, 0, 10), (0, 0, 10)) for volume in abdomen(lesion_mm))
    image = sitk.AdditiveGaussianNoise(reference, 20, seed=1)
    image.SetOrigin(np.add(image.GetOrigin(), SHIFT))
    found = benchmark.pedantic(register, (reference, lesion, image), rounds=7)
    assert found.transform.GetTranslation() == pytest.approx(SHIFT, abs=1)
