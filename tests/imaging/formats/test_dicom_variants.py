"""DICOM as old, rare or hurried scanners and planning systems write it."""

import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.formats.volumes import read_image, read_mask
from harness.imaging.geometry import mask_on_grid
from tests.cohort.support import assert_same, refusal, voxels
from tests.imaging.formats.dicom_files import decimals, item, save, slices, square, write_rtstruct, write_seg
from tests.imaging.scans import (
    CT,
    GRID,
    MASK,
    anatomy,
    as_image,
    harmless_doubt_kinds,
    new_name,
    saved,
    stopping_doubts,
    tilted,
)

few = settings(max_examples=12)
DEFLATED_FRAMES = uid.UID("1.2.840.10008.1.2.8.1")


def save_compressed(file, path, syntax, frames):
    file.PixelData = encapsulate(frames)
    file["PixelData"].VR = "OB"
    file["PixelData"].is_undefined_length = True
    file.preamble = bytes(128)
    file.file_meta.TransferSyntaxUID = syntax
    file.save_as(path, implicit_vr=False, little_endian=True, force_encoding=True)
    return path


@pytest.mark.parametrize(
    ("syntax", "encode", "error"),
    [
        (uid.JPEGExtended12Bit, lambda plane: imagecodecs.jpeg8_encode(plane, 100, bitspersample=12), 2),
        (uid.HTJ2KLossless, lambda plane: imagecodecs.htj2k_encode(plane, reversible=True), 0),
        (DEFLATED_FRAMES, lambda plane: zlib.compress(plane.tobytes(), wbits=-15), 0),
    ],
)
def test_rare_compressions(syntax, encode, error):
    ct = CT[6:9].clip(-1024)
    folder = new_name()
    folder.mkdir()
    for number, file in enumerate(slices(as_image(ct))):
        frame = bytes(encode(file.pixel_array.astype(np.uint16)))
        file.PixelRepresentation = 0
        if error:
            file.BitsStored, file.HighBit = 12, 11
        save_compressed(file, folder / str(number), syntax, [frame])
    np.testing.assert_allclose(voxels(read_image(folder)), ct, rtol=0, atol=error)


def test_a_seg_whose_frames_are_deflated():
    file = pydicom.dcmread(write_seg(new_name(), slices(as_image(CT)), {"Tumor": as_image(MASK)}))
    frames = [zlib.compress(np.packbits(plane, bitorder="little").tobytes(), wbits=-15) for plane in file.pixel_array]
    assert_same(
        read_mask(save_compressed(file, new_name(), DEFLATED_FRAMES, frames), grid=as_image(CT)), as_image(MASK)
    )


def test_a_modality_look_up_table():
    files = slices(as_image(CT), "MR")
    table = item(LUTDescriptor=[2000, -1100, 16])
    table["LUTDescriptor"].VR = "SS"
    table.add_new("LUTData", "OW", (3 * np.arange(2000)).astype("<u2").tobytes())
    for file in files:
        del file.RescaleSlope, file.RescaleIntercept
        file.ModalityLUTSequence = [table]
    np.testing.assert_array_equal(voxels(read_image(save(files, new_name()))), 3 * (CT + 1100))


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_a_preamble(implicit):
    folder = save(slices(as_image(CT)), new_name())
    contours = write_rtstruct(new_name(), as_image(CT), {"GTV": [square(2, 5, 3)]})
    for path in (*folder.iterdir(), contours):
        pydicom.Dataset(pydicom.dcmread(path)).save_as(path, implicit_vr=implicit, little_endian=True)
        assert b"DICM" not in path.read_bytes()
    assert_same(read_image(folder), as_image(CT))
    assert voxels(read_mask(contours, grid=as_image(CT))).sum() == 16


def test_a_screenshot_with_zeros_for_its_geometry_is_passed_over():
    screenshot = slices(as_image(CT[:1]), ImageOrientationPatient=[0] * 6)
    assert_same(read_image(save(slices(as_image(CT)) + screenshot, new_name())), as_image(CT))


def passes(pause_s, seconds_a_slice, modality="CT", thickness=4, tag="AcquisitionTime"):
    """The even slices first and the odd ones later, each with its own time."""
    files = slices(as_image(CT), modality, SliceThickness=thickness)
    date = "20240301" if "Date" in tag else ""
    seconds_between_starts = pause_s + 8 * seconds_a_slice
    for z, file in enumerate(files):
        place_in_pass, pass_index = divmod(z, 2)
        minutes, seconds = divmod(50 + place_in_pass * seconds_a_slice + pass_index * seconds_between_starts, 60)
        setattr(file, tag, f"{date}10{minutes:02.0f}{int(seconds * 1000) / 1000:06.3f}")
    return save(files, new_name())


@few
@given(st.floats(6, 300), st.floats(0.01, 1), st.sampled_from([2, 4]), st.sampled_from(["Time", "DateTime"]))
def test_interleaved_passes_are_phases(pause_s, seconds_a_slice, thickness, tag):
    folder = passes(pause_s, seconds_a_slice, thickness=thickness, tag=f"Acquisition{tag}")
    assert "holds 2 phases" in refusal(read_image, folder)
    np.testing.assert_array_equal(voxels(read_image(folder, VolumeSelector(phase=2))), CT[1::2])


def test_mri_in_two_breath_holds_is_one_volume():
    assert_same(read_image(passes(30, 1, "MR", thickness=2)), as_image(CT))


def in_two_thicknesses(array, thick, thin, factor=2):
    files = slices(as_image(array))
    for z in thick:
        files[z].SliceThickness = 2 * factor
    return [files[z] for z in sorted({*thick, *thin})]


@few
@given(st.sampled_from([2, 3]), st.integers(2, 3), st.booleans())
def test_a_change_of_thickness_is_interpolated(factor, count, at_the_top):
    ramp = (CT[:1] + 10 * np.arange(16)[:, None, None]).astype(np.int16)
    thick = np.arange(count) * factor
    thin = np.arange(count * factor, 16)
    if at_the_top:
        thick = 15 - thick
        thin = 15 - thin
    files = in_two_thicknesses(ramp, thick, thin, factor)
    assert_same(read_image(save(files, new_name())), as_image(ramp))


def test_a_missing_slice_is_no_change_of_thickness():
    for files in (
        in_two_thicknesses(CT, (0, 2, 4), [*range(6, 10), *range(11, 16)]),
        in_two_thicknesses(CT, (0, 2, 6), range(8, 16)),
        in_two_thicknesses(CT, (), [0, 2, 4, *range(6, 16)]),
        in_two_thicknesses(CT, [*range(5), *range(6, 16)], ()),  # overlapping slices
    ):
        assert "missing or unevenly spaced" in refusal(read_image, save(files, new_name()))


def test_masks_on_uneven_slices():
    thick = (0, 2)
    thin = range(4, 16)
    series = save(in_two_thicknesses(CT, thick, thin), new_name())
    assert harmless_doubt_kinds((series, saved(MASK))) == ["uneven slices"]
    assert harmless_doubt_kinds((series, save(in_two_thicknesses(MASK, thick, thin), new_name()))) == ["uneven slices"]
    as_if_even = saved(MASK[[*thick, *thin]], GRID @ np.diag([1, 1, 15 / 13, 1]))
    with_a_gap = write_rtstruct(new_name(), as_image(CT), {"GTV": [square(9, 19, z) for z in (2, 4, 5, 6)]})
    for mask in (as_if_even, with_a_gap):
        assert stopping_doubts((series, mask)) == [("mask geometry", "p0")]


def test_a_slice_beside_the_stack_is_no_tilt():
    files = slices(as_image(CT))
    files[5].ImagePositionPatient = decimals(np.array(files[5].ImagePositionPatient, float) + np.array([0, 3, 0]))
    assert "3.0 mm to the side" in refusal(read_image, save(files, new_name()))


def test_a_seg_and_contours_on_a_tilted_series():
    ct, mask = (as_image(array, tilted(14)) for array in anatomy(tilted(14)))
    image = read_image(save(slices(ct), new_name()))
    contours = write_rtstruct(new_name(), ct, {"GTV": [square(12, 20, z) for z in (6, 7, 8)]})
    seg = write_seg(new_name(), slices(ct), {"Tumor": mask})
    for path, expected in ((seg, voxels(ct)[voxels(mask) > 0]), (contours, voxels(ct)[6:9, 12:21, 12:21].ravel())):
        inside = voxels(mask_on_grid(read_mask(path, grid=image), image)) > 0
        assert sorted(voxels(image)[inside]) == sorted(expected)


def filled(*contours, kind="CLOSED_PLANAR"):
    path = write_rtstruct(new_name(), as_image(CT), {"GTV": list(contours)})
    file = pydicom.dcmread(path)
    for contour in file.ROIContourSequence[0].ContourSequence:
        contour.ContourGeometricType = kind
    file.save_as(path)
    return voxels(read_mask(path, grid=as_image(CT)))[3] > 0


def block(low, high):
    plane = np.zeros(CT.shape[1:], bool)
    plane[low : high + 1, low : high + 1] = True
    return plane


@few
@given(st.integers(3, 14), st.permutations(range(4)))
def test_contours_that_overlap_or_repeat_add_up(start, order):
    contours = [square(2, 12, 3), square(start, start + 11, 3), square(2, 12, 3)[::-1], square(start, start + 11, 3)]
    np.testing.assert_array_equal(filled(*(contours[i] for i in order)), block(2, 12) | block(start, start + 11))


def test_holes_islands_and_contours_marked_as_xor():
    outer = square(2, 20, 3)
    hole = square(5, 15, 3)
    island = square(8, 10, 3)
    expected = block(2, 20) & ~block(5, 15) | block(8, 10)
    np.testing.assert_array_equal(filled(island, hole, outer, outer, hole), expected)
    overlapping = square(2, 9, 3), square(6, 14, 3)
    np.testing.assert_array_equal(filled(*overlapping, kind="CLOSEDPLANAR_XOR"), block(2, 9) ^ block(6, 14))
