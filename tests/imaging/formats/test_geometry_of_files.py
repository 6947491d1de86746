"""Where a file's voxels lie, whatever its format and however its header is filled in."""

import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.imaging.formats.volumes import read_image, read_mask
from harness.imaging.geometry import mask_on_grid
from tests.cohort.support import assert_same, load_checked, refusal, voxels
from tests.imaging.formats.dicom_files import save, slices
from tests.imaging.scans import (
    CT,
    GRID,
    MASK,
    anatomy,
    any_grid,
    as_image,
    assert_shows_the_lesion,
    cohort,
    doubts,
    grid,
    harmless_doubt_kinds,
    new_name,
    nifti,
    same_numbers,
    saved,
    shifted,
    stopping_doubts,
    tilted,
)

few = settings(max_examples=12)


@given(
    any_grid | st.sampled_from([GRID, grid(np.diag([-1, -1, 1])), grid([(0, 0, -1), (1, 0, 0), (0, -1, 0)])]),
    st.sampled_from([(1, 1), (0, 1), (1, 0), (2, 1), (2, 0), (0, 0)]),
    st.sampled_from([(1, 0), (1, -1024), (0.37, 5.1)]),
    st.sampled_from(["int16", "int32", "float32", "float64"]),
)
def test_an_ordinary_nifti_has_the_very_numbers_that_itk_gives(affine, codes, scaling, kind):
    """Stored runs and bundles know their scans by these."""
    path = nifti(CT.astype(kind), affine, codes=codes, scl_slope=scaling[0], scl_inter=scaling[1])
    by_itk = sitk.DICOMOrient(sitk.ReadImage(path), "LPS")
    expected = sitk.GetImageFromArray(voxels(by_itk))
    expected.CopyInformation(by_itk)
    assert same_numbers(read_image(path), expected)


@pytest.mark.parametrize(
    ("offset", "layout", "values"),
    [
        (40, "<5h", (4, *CT.shape[::-1], 0)),  # a fourth axis of no length
        (112, "<2f", (1, np.nan)),  # a slope without an intercept
        (256, "<3f", (0, 0.70711, 0.70711)),  # a quaternion rounded up
        (108, "<f", (348,)),  # voxels right after the header
        (80, "<f", (-0.9,)),  # a spacing below zero
    ],
)
def test_slips_in_a_nifti_header_that_itk_forgives(offset, layout, values):
    path = nifti(CT, codes=(0, 1))
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content[:348] + content[352:] if offset == 108 else content)
    assert_same(read_image(path), sitk.DICOMOrient(sitk.ReadImage(path), "LPS"), mm=0)


@few
@given(any_grid, st.sampled_from([nibabel.Nifti2Image, nibabel.Nifti2Pair, nibabel.Nifti1Pair]))
def test_nifti_2_and_pairs(affine, kind):
    path = nifti(CT, affine, kind=kind, ending=".nii.gz" if kind is nibabel.Nifti2Image else ".hdr")
    assert_same(read_image(path), read_image(saved(CT, affine)))


@pytest.mark.parametrize(("code", "mm"), [(1, 1000), (3, 0.001)])
def test_a_stated_unit_is_converted(code, mm):
    path = nifti(CT, np.diag([1 / mm] * 3 + [1]) @ GRID, xyzt_units=code + 8)
    assert_same(read_image(path), as_image(CT))


def test_analyze_has_only_a_spacing():
    nibabel.save(nibabel.AnalyzeImage(CT.T, GRID), path := new_name(".img"))
    assert_same(read_image(path), as_image(CT, np.diag([0.9, 1.1, 2, 1])))


@few
@given(any_grid)
def test_a_pixdim_left_at_1_mm_yields_to_the_sform(affine):
    image, mask = (nifti(array, affine, codes=(2, 0), pixdim=1) for array in anatomy(affine))
    assert_shows_the_lesion(read_image(image), read_mask(mask))
    assert harmless_doubt_kinds((image, mask)) == []


def test_an_sform_left_at_the_identity_yields_to_the_pixdim():
    path = nifti(CT, np.eye(4), GRID, codes=(2, 0))
    assert read_image(path).GetSpacing() == pytest.approx((0.9, 1.1, 2))


@pytest.mark.parametrize("codes", [(1, 0), (1, 1), (2, 1)])
def test_two_real_spacings_stop_the_run(codes):
    first, second = doubts([nifti(array, GRID, grid(spacing=(2, 2, 3)), codes) for array in (CT, MASK)])
    assert first.kind.stops and second.kind.stops
    assert "0.9 × 1.1 × 2 mm" in first.message and "2 × 2 × 3 mm" in first.message


@few
@given(st.floats(1, 6), st.sampled_from([1, 2, 4]), st.booleans(), st.booleans())
def test_a_qform_and_an_sform_that_place_the_mask_differently_stop_the_run(mm, code, sform_moved, in_mask):
    moved = shifted(GRID, mm, 0, 0)
    sform, qform = (moved, GRID) if sform_moved else (GRID, moved)
    ambiguous = nifti(MASK if in_mask else CT, sform, qform, codes=(code, 1))
    pair = (saved(CT), ambiguous) if in_mask else (ambiguous, saved(MASK))
    [doubt] = [doubt for doubt in doubts(pair) if doubt.kind.stops]
    assert str(ambiguous) in doubt.message and "qform" in doubt.message and "sform" in doubt.message


def test_two_geometries_that_leave_one_reading_are_no_doubt():
    assert harmless_doubt_kinds([nifti(array, shifted(GRID, 5, 5, 5), GRID, (2, 1)) for array in (CT, MASK)]) == []
    assert harmless_doubt_kinds((saved(CT), nifti(MASK, GRID, shifted(GRID, 500, 0, 0)))) == []


@few
@given(any_grid, st.floats(1e-4, 5e-3))
def test_rounding_in_an_sform_changes_no_voxel(affine, error):
    rounded = affine.copy()
    rounded[:3, 2] += error * affine[:3, 0]
    np.testing.assert_array_equal(*(voxels(read_image(nifti(CT, each, codes=(2, 0)))) for each in (rounded, affine)))


def saved_in_any_way(array, affine, ending):
    return saved(array, affine, ending) if ending else save(slices(as_image(array, affine), "MR"), new_name())


@settings(max_examples=20)
@given(st.floats(-30, 30), *[st.sampled_from([".nii.gz", ".nrrd", ".mha", ""])] * 2)
def test_a_tilted_scan_keeps_its_values_and_its_lesion(degrees, image_ending, mask_ending):
    ct, tilted_mask = anatomy(tilted(degrees))
    image = read_image(saved_in_any_way(ct, tilted(degrees), image_ending))
    assert_shows_the_lesion(image, as_image(MASK))
    mask = mask_on_grid(read_mask(saved_in_any_way(tilted_mask, tilted(degrees), mask_ending)), image)
    assert_shows_the_lesion(image, mask)
    assert sorted(voxels(image)[voxels(mask) > 0]) == sorted(ct[tilted_mask > 0])


def test_a_cropped_and_flipped_mask_moves_with_its_tilted_image():
    ct, mask = anatomy(tilted(17))
    image = read_image(saved(ct, tilted(17)))
    sitk.WriteImage(sitk.Flip(as_image(mask, tilted(17))[5:, 3:, 2:], [True] * 3), path := new_name(".nrrd"))
    assert sorted(voxels(image)[voxels(mask_on_grid(read_mask(path), image)) > 0]) == sorted(ct[mask > 0])
    assert harmless_doubt_kinds((saved(ct, tilted(17), ".nii"), path)) == ["tilted slices"]


def test_a_mask_from_a_viewer_that_ignored_the_tilt_stops_the_run():
    leaning = tilted(15)
    ct, mask = anatomy(leaning)
    ignored = leaning.copy()
    ignored[:3, 2] = 2 * np.cross(leaning[:3, 0] / 0.9, leaning[:3, 1] / 1.1)
    assert stopping_doubts((saved(ct, leaning), saved(mask, ignored))) == [("mask geometry", "p0")]


@pytest.mark.parametrize("ending", [".nii", ".mha"])
def test_a_mask_that_lost_its_origin_is_refused(ending):
    at_origin = np.diag([0.9, 1.1, 2, 1])
    pair = saved(CT, shifted(at_origin, -3, 2, -4), ending), saved(MASK, at_origin, ending)
    assert "its origin is 0" in refusal(load_checked, cohort(pair), "predict")


@pytest.mark.parametrize("lost", ["spacing", "direction", "signs", "image's origin"])
def test_a_pair_that_shares_half_a_geometry_stops_the_run(lost):
    image = GRID.copy()
    mask = GRID.copy()
    if lost == "spacing":
        mask[:3, :3] = np.eye(3)
    elif lost == "direction":
        image[:3, :3] = tilted(10)[:3, :3]
    elif lost == "signs":
        mask[:2] *= -1
    else:
        image[:3, 3] = 0
    assert stopping_doubts((saved(CT, image), saved(MASK, mask))) == [("mask geometry", "p0")]


def test_a_mask_on_a_grid_of_its_own_does_not_stop_the_run():
    sitk.WriteImage(sitk.DICOMOrient(as_image(MASK), "ASR"), turned := new_name(".nii"))
    assert harmless_doubt_kinds((saved(CT), turned)) == []
    assert harmless_doubt_kinds((saved(CT), saved(MASK[2:, 3:], shifted(GRID, 0, 3.3, 4)))) == []
    assert harmless_doubt_kinds((saved(CT), saved(np.roll(MASK, 2, axis=0), shifted(GRID, 0, 0, -4)))) == [
        "shifted grid"
    ]
