"""Masks whose values are not plain labels."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from harness.imaging.formats.volumes import read_mask
from tests.cohort.support import assert_same, refusal, voxels
from tests.imaging.formats.dicom_files import save, slices
from tests.imaging.scans import CT, MASK, as_image, harmless_doubt_kinds, new_name, nifti, saved

LIVER = (CT > -500).astype(np.uint8)
LABELS = LIVER + MASK


def moved(array, shift=(0.4, 0.3, 0.2), order=1):
    return ndimage.shift(array.astype(np.float32), shift, order=order, mode="nearest")


@given(st.tuples(*[st.floats(0.1, 0.9)] * 3), st.sampled_from([1, 100, 255, 1000]), st.sampled_from([".nii", ".nrrd"]))
def test_an_interpolated_mask_is_cut_at_half(shift, top, ending):
    soft = moved(MASK, shift) if top == 1 else np.rint(top * moved(MASK, shift)).astype(np.uint16)
    path = saved(soft, ending=ending)
    for segment in (None, top, "Tumor"):
        np.testing.assert_array_equal(voxels(read_mask(path, segment)), soft > top / 2)


@pytest.mark.parametrize("top", [1, 255])
def test_a_spline_or_a_blur_is_cut_at_half(top):
    for soft in (top * moved(MASK, order=3), ndimage.gaussian_filter(MASK * float(top), 1.5)):
        np.testing.assert_array_equal(voxels(read_mask(saved(soft))), soft > top / 2)
    assert harmless_doubt_kinds((saved(CT), saved(soft))) == ["soft mask"]
    assert "it is one structure, blurred" in refusal(read_mask, saved(soft), 2)


def test_labels_are_not_taken_for_a_blur():
    for step in (1, 85, 127):
        path = saved(LABELS * step)
        np.testing.assert_array_equal(voxels(read_mask(path, 2 * step)), MASK)
        assert "several structures" in refusal(read_mask, path)
    assert "several structures" in refusal(read_mask, saved(LIVER + 254 * MASK))
    capsule = ndimage.binary_dilation(MASK) & ~MASK.astype(bool)
    np.testing.assert_array_equal(voxels(read_mask(saved(255 * MASK + np.uint8(128) * capsule), 128)), capsule)


@pytest.mark.parametrize("labels", [moved(LABELS), moved(LABELS) / 2, LABELS / 2])
def test_fractions_between_several_labels_are_refused(labels):
    assert "nearest-neighbour" in refusal(read_mask, saved(labels), 2)


def test_a_scan_from_0_to_255_is_no_soft_mask():
    assert "swapped?" in refusal(read_mask, saved(np.interp(CT, (-100, 150), (0, 255)).astype(np.uint8)))


@given(st.integers(100, 16_000), st.floats(-3e-3, 3e-3), st.floats(-1e-3, 1e-3))
def test_labels_stored_through_any_slope(step, error, intercept):
    path = nifti(LABELS.astype(np.int16) * step, scl_slope=(1 + error) / step, scl_inter=intercept)
    np.testing.assert_array_equal(voxels(read_mask(path, 2)), MASK)


def layered(layers, ending):
    """Along a fourth axis, or as the channels of each voxel."""
    join = sitk.Compose if ending.startswith("channels") else sitk.JoinSeries
    sitk.WriteImage(join([as_image(layer) for layer in layers]), path := new_name(ending))
    return path


@settings(max_examples=25)
@given(st.sampled_from([".nii", ".nrrd", ".mha", "channels.nii", "channels.nrrd", "channels.mha"]), st.integers(0, 1))
def test_one_hot_labels_keep_their_numbers_with_or_without_a_background(ending, first):
    path = layered([(label == LABELS).astype(np.uint8) for label in range(first, 3)], ending)
    assert_same(read_mask(path, 2), as_image(MASK))
    assert "several structures (1, 2)" in refusal(read_mask, path)


def test_a_networks_probabilities_need_no_segment():
    soft = ndimage.gaussian_filter(MASK.astype(np.float32), 1)
    np.testing.assert_array_equal(voxels(read_mask(layered([1 - soft, soft], ".nii"))), soft > 0.5)


def test_labels_as_a_series_of_dicom_images():
    assert_same(read_mask(save(slices(as_image(255 * MASK)), new_name())), as_image(MASK))
    assert_same(read_mask(save(slices(as_image(LABELS), "MR"), new_name()), 2), as_image(MASK))


def test_nan_around_a_mask_is_background():
    np.testing.assert_array_equal(voxels(read_mask(saved(np.where(MASK, 1, np.nan)))), MASK)


def test_small_lesions_with_many_labels_are_no_blur():
    labels = np.zeros_like(MASK)
    for number in range(1, 9):
        labels[3:5, 4 * number : 4 * number + 2, 5:7] = number
    np.testing.assert_array_equal(voxels(read_mask(saved(labels), 8)), labels == 8)


@pytest.mark.parametrize(("shift", "order"), [((0.5, 0, 0), 1), ((0.4, 0.3, 0.2), 1), ((0.4, 0.3, 0.2), 3)])
def test_real_ragged_outlines_are_cut_at_half(data, shift, order):
    for path in sorted((data / "lidc_nodules/mask").iterdir())[::20]:
        soft = np.rint(255 * moved(np.pad(voxels(read_mask(path)), 2), shift, order).clip(0, 1)).astype(np.uint8)
        np.testing.assert_array_equal(voxels(read_mask(saved(soft), 255)), soft > 127)
