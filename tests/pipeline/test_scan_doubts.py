"""Scans that can be read but cannot be what their name says, and the honest ones that resemble them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.imaging.formats.volumes import read_image
from harness.imaging.inspection.hounsfield import hounsfield_problem
from harness.problems import REPLACE_FILE
from tests.cohort.support import load_checked, raised_problems, voxels
from tests.helpers import lesion
from tests.imaging.formats.dicom_files import save, slices
from tests.imaging.scans import (
    CT,
    GRID,
    MASK,
    as_image,
    cohort,
    doubts,
    grid,
    harmless_doubt_kinds,
    image_summary,
    new_name,
    saved,
    stopping_doubts,
)
from tests.pipeline.support import kinds_and_rows

few = settings(max_examples=12)
TIGHT_CROP = CT[4:12, 8:28, 8:28]


def pair(affine=GRID, ct=CT, mask=MASK):
    return saved(ct, affine), saved(mask, affine)


@given(st.integers(900, 32768) | st.integers(-32768, -900), st.sampled_from([CT, TIGHT_CROP]))
def test_any_offset_is_not_hounsfield(offset, ct):
    assert "offset" in hounsfield_problem(ct + float(offset))


def test_an_offset_shows_where_most_of_the_image_is_air_or_filling():
    in_air = np.random.default_rng(0).normal(-1000, 8, (16, 90, 90))
    in_air[:, :36, :40] = CT
    assert hounsfield_problem(in_air) is None
    assert hounsfield_problem(in_air + 1024)
    assert hounsfield_problem(np.pad(in_air + 1024, 4, constant_values=-2000))


@given(st.integers(-200, 20), st.integers(140, 600), st.sampled_from([1, 255, 4095, 65535]))
def test_any_window_is_not_hounsfield(low, high, top):
    """Wider ones can leave no trace in a small crop."""
    windowed = np.interp(CT, (low, high), (0, top))
    assert hounsfield_problem(windowed if top == 1 else windowed.round())


@pytest.mark.parametrize("change", [lambda ct: (ct - ct.mean()) / ct.std(), lambda ct: (ct - 100) / 40])
def test_a_z_score_is_not_hounsfield(change):
    assert "z-score" in hounsfield_problem(change(CT))


def test_a_narrow_window_in_hounsfield_units_has_cut_values_off():
    assert "window" in hounsfield_problem(CT.clip(-20, 140))


def test_honest_crops_are_hounsfield():
    lung = np.where(MASK, 20, -850) + np.random.default_rng(0).normal(0, 40, MASK.shape)
    assert hounsfield_problem(np.where(MASK, -620, lung)) is None  # ground glass
    for ct in (CT, TIGHT_CROP, lung, voxels(lesion(0)[0]), CT.clip(-1000, 400)):
        assert hounsfield_problem(ct) is None
        assert hounsfield_problem(np.pad(ct, 3, constant_values=-3024)) is None


def test_real_scans_are_hounsfield(data):
    paths = [*sorted((data / "lidc_nodules/image").iterdir())[::10], data / "liver_ct/plain.nii.gz"]
    for ct in (voxels(read_image(path)) for path in [*paths, data / "formats/slicer/CTChest4.nrrd"]):
        assert hounsfield_problem(ct) is None
        assert hounsfield_problem(ct + 2048)


def test_each_ct_is_judged_on_its_own_and_mri_is_not():
    right = pair()
    wrong = pair(ct=CT + 1024)
    assert stopping_doubts(right, wrong) == [("not hounsfield", "p1")]
    assert stopping_doubts(wrong) == [("not hounsfield", "p0")]
    (doubt,) = doubts(wrong)
    assert (doubt.row, doubt.remedies) == (2, (REPLACE_FILE,))
    assert f"row 2: {wrong[0]}: " in doubt.message
    assert harmless_doubt_kinds(right, wrong, name="mr_t2") == harmless_doubt_kinds(right, wrong, name="pet") == []


@few
@given(
    st.sampled_from([("ct", (0.7, 0.7, 5)), ("ct", (0.6, 0.6, 0.6)), ("mr", (2.6, 2.6, 7)), ("pet", (5.5, 5.5, 3.3))]),
    st.sampled_from([0.1, 0.001, 1000]),
)
def test_a_spacing_in_any_other_unit_stops_even_one_patient(protocol, factor):
    name, spacing = protocol
    assert stopping_doubts(pair(grid(spacing=spacing)), name=name) == []
    assert stopping_doubts(pair(grid(spacing=np.multiply(spacing, factor))), name=name) == [("odd spacing", "p0")]


def test_a_lost_spacing_is_told_from_a_resampled_cohort():
    bare = pair(np.eye(4))
    resampled = pair(grid(spacing=(1, 1, 1)))
    assert stopping_doubts(pair(), bare, pair(np.diag([-1.0, -1, 1, 1]))) == [
        ("lost spacing", "p1"),
        ("lost spacing", "p2"),
    ]
    assert stopping_doubts(bare, pair(np.eye(4))) == stopping_doubts(resampled, bare) == [("no geometry", None)]
    assert harmless_doubt_kinds(resampled, pair(grid(spacing=(1, 1, 1)))) == []
    assert harmless_doubt_kinds(resampled, pair(), pair(grid(spacing=(0.7, 0.7, 5)))) == []


def test_a_scanners_matrix_at_1_mm_has_lost_its_spacing():
    wider = [(0, 0), (0, 512 - 36), (0, 512 - 40)]
    assert stopping_doubts(pair(np.eye(4), np.pad(CT, wider, "wrap"), np.pad(MASK, wider))) == [("lost spacing", "p0")]


def diffusion(*b_values):
    tags = {"SeriesInstanceUID": "1.2.3"}
    files = [file for b in b_values for file in slices(as_image(CT[6:9]), "MR", DiffusionBValue=float(b), **tags)]
    return save(files, new_name()), saved(MASK[6:9])


def test_another_b_value_than_the_rest_stops_the_run():
    pairs = diffusion(50, 800), diffusion(0, 50), diffusion(0, 795), diffusion(0, 800)
    [doubt] = doubts(*pairs, name="mr_dwi", pick=", phase = 2")
    assert (doubt.kind.stops, doubt.patient) == (True, "p1")
    assert "its b-value is 50, where most patients have 800" in doubt.message
    assert harmless_doubt_kinds(*pairs, name="mr_adc", pick=", phase = 2") == []


@pytest.mark.parametrize(
    ("group", "owner", "element", "kind", "value"),
    [
        (0x0019, "SIEMENS MR HEADER", 0x0C, "IS", 600),
        (0x0043, "GEMS_PARM_01", 0x39, "IS", [1_000_000_600, 8, 0, 0]),
        (0x2001, "Philips Imaging DD 001", 0x03, "FL", 600.0),
    ],
)
def test_a_b_value_in_a_private_tag(group, owner, element, kind, value):
    files = slices(as_image(CT[:2]), "MR")
    for file in files:
        file.private_block(group, owner, create=True).add_new(element, kind, value)
    assert image_summary(save(files, new_name())).b_value == 600


def test_b_values_beside_a_nifti_file():
    path = saved(np.stack([CT, CT // 2]), ending=".nii")
    assert image_summary(path, phase=2).b_value is None
    path.with_suffix(".bval").write_text("50 800\n")
    assert image_summary(path, phase=2).b_value == 800


def with_more(*where):
    mask = MASK.copy()
    mask[where] = 1
    return pair(mask=mask)


@few
@given(st.sampled_from([0, 15]), st.integers(0, 4), st.integers(1, 3))
def test_a_far_speck_stops_the_run(z, x, width):
    assert stopping_doubts(with_more(z, slice(0, width), slice(x, x + width))) == [("far speck", "p0")]


def test_a_speck_is_located_and_a_second_nodule_is_only_noted():
    distance = np.linalg.norm(np.argwhere(MASK) * (2, 1.1, 0.9), axis=1).min()
    assert f"a speck {distance:.0f} mm from the lesion" in doubts(with_more(0, 0, 0))[0].message
    assert harmless_doubt_kinds(with_more(slice(0, 2), slice(0, 4), slice(0, 4))) == ["separate parts"]
    assert harmless_doubt_kinds(with_more(8, 18, 5)) == ["separate parts"]


def test_a_tiny_lesion_is_noted():
    mask = np.zeros_like(MASK)
    mask[8, 18:20, 20:22] = 1
    assert harmless_doubt_kinds(pair(mask=mask)) == ["unusual diameter"]


def test_nan_stops_the_run_only_at_the_lesion():
    pairs = []
    for seed, (where, value, ending) in enumerate(
        [((8, 18, 20), np.nan, ".nii.gz"), ((8, 18, 5), np.inf, ".mha"), ((0, 0), np.nan, ".nrrd")]
    ):
        ct = CT.astype(np.float32) + seed
        ct[where] = value
        pairs.append((saved(ct, ending=ending), saved(MASK)))
    inside, near = raised_problems(load_checked, cohort(*pairs), "predict")
    assert kinds_and_rows([inside, near]) == [("nan at lesion", 2), ("nan at lesion", 3)]
    assert "voxels inside the lesion" in inside.message
    assert "voxels 4.5 mm from the lesion" in near.message
    np.testing.assert_array_equal(voxels(read_image(pairs[2][0]))[1:], CT[1:] + 2)
    assert harmless_doubt_kinds(pairs[2]) == ["nan elsewhere"]
