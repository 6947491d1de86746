import struct
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from harness.imaging.diameter import diameter_mm
from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.formats.volumes import read_image, read_mask
from harness.imaging.geometry import image_like, mask_on_grid, volume_ml
from tests.cohort.support import assert_same, oblique, refusal, voxels, written
from tests.helpers import lesion, volume
from tests.imaging.formats.dicom_files import save, slices, square, write_rtstruct, write_seg

# A frame of 13 × 15 bits does not end on a byte.
IMAGE, BALL = lesion(0, 6, shape=(10, 13, 15))
SEG = Path("seg.dcm")
RTSTRUCT = Path("rs.dcm")


def box(grid, *where):
    array = np.zeros(grid.GetSize()[::-1], np.uint8)
    array[where] = 1
    return image_like(array, grid)


def test_real_seg_equals_its_nrrd(data):
    folder = data / "formats/dicom_seg"
    ct = read_image(folder / "ct-3slice")
    assert_same(read_mask(folder / "liver.dcm", grid=ct), read_mask(folder / "liver_seg.nrrd"))
    assert_same(read_mask(folder / "liver.dcm"), read_mask(folder / "liver_seg.nrrd"))
    overlapping = folder / "partial_overlaps.dcm"
    for segment, value, file in ((1, 1, 1), ("orange", 2, 2), ("3", 3, 3), ("LIGHT_BLUE", 4, 1), (5, 5, 1)):
        assert_same(read_mask(overlapping, segment, ct), read_mask(folder / f"partial_overlaps-{file}.nrrd", value))
    assert "(1 'GREEN', 2 'ORANGE', 3 'PURPLE', 4 'LIGHT_BLUE', 5 'DARK_BLUE')" in refusal(read_mask, overlapping)


def test_real_rtstruct_equals_its_nifti(data):
    folder = data / "formats/rtstruct"
    mask = read_mask(folder / "mask", "GTV_Mass_MR_T1", read_image(folder / "image"))
    assert_same(mask, read_mask(folder / "nifti/MR_T1_mask.nii.gz"))


def test_real_slicer_segmentations(data):
    flat, layered = (data / f"formats/slicer/Segmentation{kind}.seg.nrrd" for kind in ("", "Overlapping"))
    for segment, size in (("ribs", 8487), (1, 8487), ("Right Lung", 34450), (5, 34450)):
        assert voxels(read_mask(flat, segment)).sum() == size
        assert_same(read_mask(layered, segment), read_mask(flat, segment))
    assert voxels(read_mask(layered, "overlapping sphere")).sum() == voxels(read_mask(layered, 8)).sum() == 19139
    assert "7 'tissue', 8 'overlapping sphere'" in refusal(read_mask, layered)
    assert read_mask(layered, 8).GetOrigin() == pytest.approx(read_image(flat.with_name("CTChest4.nrrd")).GetOrigin())


def test_slicer_layers_by_name_and_number():
    liver = box(IMAGE, slice(1, 9))
    layers = sitk.Compose(liver, BALL)
    for i, (name, layer, value) in enumerate([("肿瘤", 1, 1), ("Liver", 0, 1), ("Never drawn", 1, 2)]):
        for key, text in (("Name", name), ("Layer", layer), ("LabelValue", value)):
            layers.SetMetaData(f"Segment{i}_{key}", str(text))
    path = written(layers, "layers.seg.nrrd")
    for segment, expected in (("肿瘤", BALL), (2, BALL), ("liver", liver), (1, liver)):
        assert_same(read_mask(path, segment), expected)
    assert "(2 '肿瘤', 1 'Liver')" in refusal(read_mask, path)
    assert "swapped" in refusal(read_image, path)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("turn", [sitk.Image, oblique])
def test_seg_frames_are_placed_by_position(kind, turn):
    image = turn(IMAGE)
    masks = {"Cysts": box(image, [0, 9], 1, slice(2, 5)), "Tumor": turn(BALL)}
    write_seg(SEG, slices(image), masks, kind)
    for name, mask in masks.items():
        assert_same(read_mask(SEG, name, image), mask)
    assert "no segment 'Tumour'; it holds 1 'Cysts', 2 'Tumor'" in refusal(read_mask, SEG, "Tumour", image)


@pytest.mark.parametrize("levels", [[4], [2, 7], [1, 3, 8]])
def test_seg_without_neighbouring_frames(levels):
    mask = box(IMAGE, levels, 3, slice(2, 5))
    assert_same(read_mask(write_seg(SEG, slices(IMAGE), {"Tumor": mask}), grid=IMAGE), mask)


def test_seg_with_a_wrong_spacing_tag():
    file = pydicom.dcmread(write_seg(SEG, slices(IMAGE), {"Tumor": BALL}))
    measures = file.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SpacingBetweenSlices = measures.SliceThickness = 1
    file.save_as(SEG)
    assert_same(read_mask(SEG, grid=IMAGE), BALL)


def test_seg_from_thicker_slices_is_not_striped():
    thin = sitk.Expand(IMAGE, [1, 1, 3])
    mask = read_mask(write_seg(SEG, slices(IMAGE), {"Tumor": BALL}), grid=thin)
    assert voxels(mask_on_grid(mask, thin)).sum() == 3 * voxels(BALL).sum()


def test_seg_keeps_what_lies_outside_the_image_for_the_check_to_find():
    mask = read_mask(write_seg(SEG, slices(IMAGE), {"Tumor": BALL}), grid=IMAGE[:, :, :5])
    assert volume_ml(mask) == pytest.approx(volume_ml(BALL))


@pytest.mark.parametrize("orientation", ["LPS", "PIR"])
def test_rtstruct_with_a_hole_on_any_slice_axis(orientation):
    stored = sitk.DICOMOrient(oblique(IMAGE), orientation)
    ring = [square(low, high, z) for z in (3, 4) for low, high in ((1, 7), (3, 4))]
    write_rtstruct(RTSTRUCT, stored, {"Body": [square(0, 8, 1)], "GTV": ring, "Marker": []})
    expected = box(stored, slice(3, 5), slice(1, 8), slice(1, 8)) - box(stored, slice(3, 5), slice(3, 5), slice(3, 5))
    assert_same(read_mask(RTSTRUCT, "gtv", oblique(IMAGE)), sitk.DICOMOrient(expected, "LPS"))
    assert "(1 'Body', 2 'GTV')" in refusal(read_mask, RTSTRUCT, None, IMAGE)


def test_rtstruct_traced_through_the_border_voxels_keeps_them():
    # Corners at 1 and 7, and a hole's at 3 and 6; then one voxel alone.
    ring = [square(1.5, 6.5, 3), square(3.5, 5.5, 3), [(4, 5, 4)]]
    write_rtstruct(RTSTRUCT, oblique(IMAGE), {"GTV": ring})
    grid = oblique(IMAGE)
    expected = box(grid, 3, slice(1, 8), slice(1, 8)) - box(grid, 3, slice(4, 6), slice(4, 6)) + box(grid, 4, 5, 4)
    assert_same(read_mask(RTSTRUCT, None, grid), expected)


def test_a_background_below_zero_is_not_taken_for_the_lesion():
    path = written(image_like((voxels(BALL).astype(np.int16) - 1) * 1024, BALL), "mask.nii.gz")
    assert "background seems to be -1024" in refusal(read_mask, path)


@pytest.mark.parametrize(
    ("levels", "reason"),
    [((2.5, 3.5), "do not lie on the image's slices"), ((2, 4, 6), "skip slices"), ((8, 9, 10, 11), "50% of the")],
)
def test_rtstruct_of_another_series_is_refused(levels, reason):
    write_rtstruct(RTSTRUCT, IMAGE, {"GTV": [square(2, 6, z) for z in levels]})
    assert reason in refusal(read_mask, RTSTRUCT, None, IMAGE)


@pytest.mark.parametrize(("value", "kind"), [(1, np.uint8), (255, np.uint8), (7, np.int16), (1, np.float32)])
def test_any_single_value_is_the_lesion(value, kind):
    path = written(image_like(voxels(BALL).astype(kind) * value, BALL), "mask.nii.gz")
    assert_same(read_mask(path), BALL)
    assert_same(read_mask(path, "Tumor"), BALL)


def test_several_values_need_a_segment():
    path = written(BALL * 2 + box(IMAGE, 0), "mask.nrrd")
    assert refusal(read_mask, path) == "the mask holds several structures (1, 2); choose one with `segment`"
    assert refusal(read_mask, path, "Tumor") == "the mask has no segment 'Tumor'; it holds 1, 2"
    assert_same(read_mask(path, 2), BALL)


def test_swapped_images_and_masks_are_recognised():
    wide = volume(np.arange(-100, 900, dtype=np.int16).reshape(10, 10, 10))
    files = slices(IMAGE)
    for function, *arguments in (
        (read_mask, written(IMAGE, "image.nii")),
        (read_mask, written(wide, "wide.nii"), 1),
        (read_mask, save(files, Path("series"))),
        (read_image, written(BALL * 255, "mask.nii")),
        (read_image, write_seg(SEG, files, {"Tumor": BALL})),
    ):
        assert "swapped?" in refusal(function, *arguments)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_cut_off_files(name):
    path = written(IMAGE, name)
    assert_same(read_image(path), IMAGE)
    path.write_bytes(path.read_bytes()[:-200])
    assert "damaged" in refusal(read_image, path)


def test_a_huge_header_is_refused_before_its_voxels():
    path = written(IMAGE, "huge.nii")
    header = bytearray(path.read_bytes())
    struct.pack_into("<3h", header, 42, 30_000, 30_000, 30_000)
    path.write_bytes(header)
    assert "over the limit of 1,073,741,824" in refusal(read_image, path)


def test_a_4d_file_needs_a_phase():
    second = lesion(1, 6, shape=(10, 13, 15))[0]
    path = written(sitk.JoinSeries(IMAGE, second), "dynamic.nii.gz")
    assert "choose one with `phase`" in refusal(read_image, path)
    assert_same(read_image(path, VolumeSelector(phase=2)), second)
    assert "no phase 2" in refusal(read_image, written(IMAGE, "one.nii"), VolumeSelector(phase=2))


def test_diameter_is_that_of_pyradiomics():
    RadiomicsShape = pytest.importorskip("radiomics.shape", reason="needs the extra `pyradiomics`").RadiomicsShape

    mask = oblique(BALL | box(IMAGE, 1, 2, slice(1, 4)))
    assert diameter_mm(mask) == pytest.approx(RadiomicsShape(oblique(IMAGE), mask).getMaximum3DDiameterFeatureValue())
    assert diameter_mm(box(IMAGE, 4, 4, slice(2, 12))) == pytest.approx(15)
    assert diameter_mm(box(IMAGE, 4, 4, 4)) == pytest.approx(3)
