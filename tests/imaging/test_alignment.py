import numpy as np
import pytest
import SimpleITK as sitk

from harness.cohort.phantom import patients, render
from harness.imaging.geometry import foreground_points, mask_on_grid, volume_ml
from harness.imaging.registration import register
from harness.imaging.volumes import read_image, read_mask
from tests.helpers import lesion, volume

SHIFT = np.array([2.0, -4.0, 4.0])  # 6 mm


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    patient, folder = patients.draw(1, 0), tmp_path_factory.mktemp("scans")
    render.write_scans(patient, folder)
    images = {name: read_image(folder / f"{name}.nii.gz") for name in patients.IMAGES}
    return patient, images, read_mask(folder / "mask.nii.gz")


@pytest.mark.parametrize("name", ["ct_portal", "mr_arterial", "mr_t2"])
def test_a_known_shift_of_6_mm_is_recovered_within_1_mm(scans, name):
    patient, images, mask = scans
    centre = foreground_points(mask).mean(axis=0)
    own_motion = render.true_motion(patient, name).TransformPoint(centre.tolist()) - centre
    image = sitk.Image(images[name])
    image.SetOrigin(image.GetOrigin() + SHIFT - own_motion)
    found = register(images["ct_arterial"], mask, image)
    assert np.linalg.norm(found.transform.TransformPoint(centre.tolist()) - centre - SHIFT) < 1
    assert found.shift_mm == pytest.approx(6, abs=1)
    # The voxel that showed the lesion's centre now lies there.
    index = image.TransformPhysicalPointToContinuousIndex((centre + SHIFT).tolist())
    assert np.linalg.norm(found.apply(image).TransformContinuousIndexToPhysicalPoint(index) - centre) < 1
    assert register(images["ct_arterial"], mask, image).transform.GetParameters() == found.transform.GetParameters()


@pytest.mark.parametrize("height", [-20, 20])
def test_another_breath_hold_is_followed(height, tmp_path):
    patient = patients.draw(0, 2)  # From the header, the descent ends 27 mm off.
    render.write_scans(patient, tmp_path)
    reference, image = (read_image(tmp_path / f"{name}.nii.gz") for name in ("ct_arterial", "ct_portal"))
    mask = read_mask(tmp_path / "mask.nii.gz")
    centre = foreground_points(mask).mean(axis=0).tolist()
    image.SetOrigin(np.add(image.GetOrigin(), [0, 0, height]))
    truth = np.add(render.true_motion(patient, "ct_portal").TransformPoint(centre), [0, 0, height])
    assert np.linalg.norm(register(reference, mask, image).transform.TransformPoint(centre) - truth) < 1.5


def test_a_shift_past_the_limit_is_given_up_on(scans):
    _, images, mask = scans
    image = sitk.Image(images["ct_arterial"])
    image.SetOrigin(np.add(image.GetOrigin(), [0, 0, 27]))
    found = register(images["ct_arterial"], mask, image)
    assert (found.gave_up, found.shift_mm) == (True, 0)


def test_an_aligned_image_keeps_its_header(scans):
    _, images, mask = scans
    found = register(images["ct_arterial"], mask, images["ct_arterial"])
    assert (found.improved, found.gave_up, found.shift_mm) == (False, False, 0)
    assert found.apply(images["ct_arterial"]).GetOrigin() == pytest.approx(images["ct_arterial"].GetOrigin())


def test_an_image_of_noise_keeps_its_header(scans):
    _, images, mask = scans
    for seed in range(4):
        noise = sitk.GetImageFromArray(np.random.default_rng(seed).normal(size=mask.GetSize()[::-1]))
        noise.CopyInformation(mask)
        assert not register(images["ct_arterial"], mask, noise).improved


def test_a_volume_of_one_slice_keeps_its_header():
    image, mask = (whole[:, :, 7:8] for whole in lesion(0))
    assert not register(image, mask, image).improved


def test_a_mask_keeps_its_place_on_another_grid():
    _, mask = lesion(0, radius_mm=12)
    grid = sitk.DICOMOrient(volume(np.zeros((50, 60, 60)), spacing=(0.8, 0.8, 1), origin=(-23, 8, 2)), "RAI")
    moved = mask_on_grid(mask, grid)
    assert volume_ml(moved) == pytest.approx(volume_ml(mask), rel=0.05)
    assert foreground_points(moved).mean(axis=0) == pytest.approx(foreground_points(mask).mean(axis=0), abs=0.5)


def test_a_small_lesion_survives_a_coarse_grid():
    _, mask = lesion(0, radius_mm=1)
    (point,) = foreground_points(mask_on_grid(mask, volume(np.zeros((5, 5, 5)), spacing=(9, 9, 9))))
    assert np.abs(point - foreground_points(mask)).max() <= 4.5
