import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.cohort.phantom import patients, render
from harness.cohort.phantom.lesion import LIVER_CENTRE, LIVER_RADII
from harness.imaging.formats.volumes import read_image, read_mask
from harness.imaging.geometry import box_around, foreground_points, image_like, mask_on_grid, volume_ml
from harness.imaging.registration import MAX_SHIFT_MM, register
from tests.helpers import lesion, volume

SHIFT = np.array([2.0, -4.0, 4.0])  # 6 mm


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    patient = patients.draw_patient(1, 0)
    folder = tmp_path_factory.mktemp("scans")
    render.write_scans(patient, folder)
    images = {name: read_image(folder / f"{name}.nii.gz") for name in patients.IMAGES}
    return patient, images, read_mask(folder / "mask.nii.gz")


def moved(image, shift):
    image = sitk.Image(image)
    image.SetOrigin(np.add(image.GetOrigin(), shift))
    return image


def true_shift(patient, name, mask):
    """How far the phantom has already moved the lesion's centre in this image."""
    centre = foreground_points(mask).mean(axis=0)
    return render.true_motion(patient, name).TransformPoint(centre.tolist()) - centre


def ellipsoid(grid, centre, radii):
    """An ellipsoid, as an array on a grid along the patient's axes."""
    indices = np.ix_(*map(np.arange, grid.GetSize()[::-1]))[::-1]
    axes = zip(indices, grid.GetOrigin(), grid.GetSpacing(), centre, np.broadcast_to(radii, 3), strict=True)
    return sum(((start + step * i - middle) / radius) ** 2 for i, start, step, middle, radius in axes) <= 1


def error_mm(registration, shift):
    assert not registration.gave_up
    return np.linalg.norm(np.subtract(registration.transform.GetTranslation(), shift))


def assert_given_up(registration):
    assert registration.gave_up
    assert not registration.improved and not registration.refinement_failed
    assert registration.shift_mm == 0
    assert not any(registration.transform.GetParameters())


@pytest.mark.parametrize("name", ["ct_portal", "mr_arterial", "mr_t2"])
def test_a_known_shift_of_6_mm_is_recovered_within_1_mm(scans, name):
    patient, images, mask = scans
    centre = foreground_points(mask).mean(axis=0)
    image = moved(images[name], SHIFT - true_shift(patient, name, mask))
    registration = register(images["ct_arterial"], mask, image)
    assert (registration.improved, registration.gave_up, registration.refinement_failed) == (True, False, False)
    assert np.linalg.norm(registration.transform.TransformPoint(centre.tolist()) - centre - SHIFT) < 1
    assert registration.shift_mm == pytest.approx(6, abs=1)
    # The voxel that showed the lesion's centre now lies there.
    index = image.TransformPhysicalPointToContinuousIndex((centre + SHIFT).tolist())
    aligned = registration.apply(image)
    assert np.linalg.norm(aligned.TransformContinuousIndexToPhysicalPoint(index) - centre) < 1
    repeated = register(images["ct_arterial"], mask, image)
    assert repeated.transform.GetParameters() == registration.transform.GetParameters()


@settings(max_examples=15)
@given(
    st.sampled_from(patients.IMAGES[1:]),
    st.tuples(*[st.integers(-9, 9)] * 3).filter(any),
    st.floats(1.5, MAX_SHIFT_MM),
)
@example("mr_t2", (0, 0, -1), MAX_SHIFT_MM)
@example("ct_portal", (1, -1, 1), MAX_SHIFT_MM)
def test_any_shift_up_to_the_limit_is_recovered(scans, name, direction, length):
    patient, images, mask = scans
    shift = length * np.divide(direction, np.linalg.norm(direction))
    image = moved(images[name], shift - true_shift(patient, name, mask))
    assert error_mm(register(images["ct_arterial"], mask, image), shift) < 1


@pytest.mark.parametrize("orientation", ["LPS", "SAR"])
def test_a_turn_is_recovered_however_the_image_is_stored(scans, orientation):
    _, images, mask = scans
    points = foreground_points(mask, at_most=50).tolist()
    truth = sitk.Euler3DTransform(np.mean(points, axis=0), *np.radians([4, -3, 5]), (5, 0, -12))
    image = sitk.Image(images["ct_arterial"])
    image.SetOrigin(truth.TransformPoint(image.GetOrigin()))
    image.SetDirection(truth.GetMatrix())
    registration = register(images["ct_arterial"], mask, sitk.DICOMOrient(image, orientation))
    assert registration.rotation_degrees == pytest.approx(7, abs=0.5)
    for point in points:
        assert registration.transform.TransformPoint(point) == pytest.approx(truth.TransformPoint(point), abs=0.3)


@pytest.mark.parametrize("height", [-18, 9])
def test_the_liver_is_followed_while_the_spine_and_ribs_stay(scans, height):
    patient, images, mask = scans
    still = images["ct_portal"]
    slid = sitk.Resample(moved(still, (0, 0, height)), still, useNearestNeighborExtrapolator=True)
    organs = ellipsoid(still, LIVER_CENTRE, (*LIVER_RADII[:2], np.inf))
    image = image_like(np.where(organs, sitk.GetArrayFromImage(slid), sitk.GetArrayFromImage(still)), still)
    shift = np.add(true_shift(patient, "ct_portal", mask), (0, 0, height))
    assert error_mm(register(images["ct_arterial"], mask, image), shift) < 1


def test_an_image_of_part_of_the_liver_is_followed(scans):
    patient, images, mask = scans
    slab = images["ct_portal"][:, :, box_around(mask, 6)[2]]
    shift = np.add(true_shift(patient, "ct_portal", mask), (0, 0, 25))
    assert error_mm(register(images["ct_arterial"], mask, moved(slab, (0, 0, 25))), shift) < 1


def test_the_lesion_decides_where_the_outline_fits_at_any_height():
    grid = volume(np.zeros((50, 40, 40)), spacing=(3, 3, 3), origin=(-60, -60, -75))
    tumour = ellipsoid(grid, (0, 0, 0), 9)
    scene = image_like(200.0 * ellipsoid(grid, (0, 0, 0), (40, 50, np.inf)) + 40 * tumour, grid)
    mask = image_like(tumour.astype(np.uint8), grid)
    reference, image = (sitk.AdditiveGaussianNoise(scene, 5, seed=seed) for seed in (1, 2))
    assert error_mm(register(reference, mask, moved(image, (0, 0, 21))), (0, 0, 21)) < 1
    without_lesion = image - 40 * sitk.Cast(mask, image.GetPixelID())
    assert_given_up(register(reference, mask, without_lesion))


@pytest.mark.parametrize("phase, offset", [("portal", (-0.3, -1.2, -3.8)), ("plain", (-0.9, -3.5, -7.8))])
def test_a_small_lesion_in_a_real_liver_moves_with_the_large_tumour(data, phase, offset):
    reference, image = (read_image(data / "liver_ct" / f"{name}.nii.gz") for name in ("arterial", phase))
    for place, shift in [((-109.5, -16.9, -125), (0, 0, 35)), ((-109.5, -16.9, -85), (8, -6, -20))]:
        mask = image_like(ellipsoid(reference, place, 12).astype(np.uint8), reference)
        assert error_mm(register(reference, mask, moved(image, shift)), np.add(offset, shift)) < 3


def test_the_livers_alignment_is_kept_where_the_lesions_surroundings_show_nothing(scans):
    patient, images, mask = scans
    voxels = sitk.GetArrayFromImage(images["ct_portal"])
    wiped = ellipsoid(mask, LIVER_CENTRE, np.subtract(LIVER_RADII, 4))
    voxels[wiped] = np.random.default_rng(0).normal(112, 8, wiped.sum())
    speck = image_like(ellipsoid(mask, LIVER_CENTRE, 4).astype(np.uint8), mask)
    registration = register(images["ct_arterial"], speck, moved(image_like(voxels, mask), (0, 0, 15)))
    assert registration.refinement_failed and registration.improved
    assert error_mm(registration, np.add(true_shift(patient, "ct_portal", speck), (0, 0, 15))) < 2


def test_an_aligned_image_keeps_its_header(scans):
    _, images, mask = scans
    small, ball = lesion(0, radius_mm=6)
    for reference, region, image in [
        (images["ct_arterial"], mask, images["ct_arterial"]),
        (small, ball, small + 9),
        (small, ball, lesion(1, radius_mm=6)[0]),
        (small[:, :, 7:8], ball[:, :, 7:8], small[:, :, 7:8]),
    ]:
        registration = register(reference, region, image)
        assert not registration.improved and not registration.gave_up and not registration.refinement_failed
        assert registration.shift_mm == 0
        assert registration.apply(image).GetOrigin() == pytest.approx(image.GetOrigin())


@pytest.mark.parametrize("shift", [(0, 0, 50), (-30, 30, 30), (0, 0, -90), (0, 0, 500)])
def test_a_shift_past_the_limit_is_given_up_on(scans, shift):
    _, images, mask = scans
    assert_given_up(register(images["ct_arterial"], mask, moved(images["ct_arterial"], shift)))


def test_a_turn_past_the_limit_is_given_up_on(scans):
    _, images, mask = scans
    turn = sitk.Euler3DTransform(foreground_points(mask).mean(axis=0), 0, 0, np.radians(20))
    assert_given_up(register(images["ct_arterial"], mask, sitk.Resample(images["ct_arterial"], turn)))


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_given_up_on(scans, seed):
    _, images, mask = scans
    for reference, region in (images["ct_arterial"], mask), lesion(seed):
        noise = np.random.default_rng(seed + 10).normal(size=region.GetSize()[::-1])
        assert_given_up(register(reference, region, image_like(noise, region)))


@pytest.mark.filterwarnings("error")
def test_a_blank_image_is_given_up_on():
    image, mask = lesion(0)
    blank = image * 0 + 40
    for reference, other in (image, blank), (blank, image), (blank, blank):
        assert_given_up(register(reference, mask, other))


def test_unrelated_anatomy_is_given_up_on(scans):
    _, images, mask = scans
    on_its_side = sitk.GetArrayFromImage(images["ct_portal"]).transpose(2, 1, 0)
    image = volume(on_its_side, images["ct_portal"].GetSpacing()[::-1], images["ct_portal"].GetOrigin()[::-1])
    assert_given_up(register(images["ct_arterial"], mask, image))


def test_an_image_that_ends_before_the_lesion_is_given_up_on(scans):
    _, images, mask = scans
    reference = images["ct_arterial"]
    _, _, slices = box_around(mask, 0)
    assert_given_up(register(reference, mask, reference[:, :, : slices.start + 2]))
    assert not register(reference, mask, reference[:, :, : slices.stop - 2]).gave_up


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
