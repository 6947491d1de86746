from pathlib import Path

import gdcm
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.formats.volumes import read_image
from tests.cohort.support import assert_same, oblique, refusal, voxels, written
from tests.helpers import lesion
from tests.imaging.formats.dicom_files import dataset, decimals, enhanced, save, slices

FOLDER = Path("export")


def scan(seed=0, spacing=(0.7, 0.9, 5.0), z=5.0):
    image = lesion(seed, shape=(6, 10, 12))[0]
    image.SetSpacing(spacing)
    image.SetOrigin((-20.3, 10.1, z))
    return image


def test_geometry_comes_from_positions_not_from_names_numbers_or_spacing_tags():
    files = slices(scan(), SliceThickness=1, SpacingBetweenSlices=7)
    for file, number in zip(files, (4, 1, 6, 2, 5, 3), strict=True):
        file.InstanceNumber = number
    image = read_image(save(files, FOLDER))
    assert_same(image, read_image(written(scan(), "same.nii.gz")), mm=0)
    assert image.GetMetaDataKeys() == ()


def test_each_slice_has_its_own_rescale():
    files = slices(scan(), "MR")
    for z, file in enumerate(files):
        file.RescaleSlope, file.RescaleIntercept = 0.5 + z, -z
    z = np.arange(6)[:, None, None]
    np.testing.assert_array_equal(voxels(read_image(save(files, FOLDER))), voxels(scan()) * (0.5 + z) - z)


@pytest.mark.parametrize(
    "syntax",
    [
        "JPEGLosslessProcess14_1",
        "JPEGLSLossless",
        "JPEG2000Lossless",
        "RLELossless",
        "ImplicitVRLittleEndian",
        "DeflatedExplicitVRLittleEndian",
    ],
)
def test_compressed_series(syntax):
    image = lesion(0, shape=(3, 40, 40))[0]
    for path in save(slices(image), FOLDER).iterdir():
        reader = gdcm.ImageReader()
        reader.SetFileName(str(path))
        assert reader.Read()
        change = gdcm.ImageChangeTransferSyntax()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer = gdcm.ImageWriter()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID != pydicom.uid.ExplicitVRLittleEndian
    assert_same(read_image(FOLDER), image)


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "LIP", "PIR", "SLA"])
@pytest.mark.parametrize("turn", [sitk.Image, oblique])
def test_any_orientation_gives_the_same_volume(orientation, turn):
    stored = sitk.DICOMOrient(turn(scan()), orientation)
    assert_same(read_image(save(slices(stored), FOLDER)), turn(scan()))
    assert_same(read_image(written(stored, "stored.nii.gz")), turn(scan()))


def test_localisers_reports_strays_and_nested_folders_are_passed_over():
    files = slices(scan())
    save(files[:2], FOLDER / "患者 1" / "a")
    save(files[2:], FOLDER / "患者 1" / "b")
    coronal = sitk.DICOMOrient(scan(1), "LIP")
    save(slices(coronal, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), FOLDER / "scout")
    save(slices(coronal, SeriesInstanceUID=files[0].SeriesInstanceUID)[:1], FOLDER / "plan")
    screenshot = dataset(pydicom.uid.SecondaryCaptureImageStorage, Modality="CT")
    screenshot.set_pixel_data(np.zeros((4, 4, 3), np.uint8), "RGB", 8)
    save([screenshot, dataset(pydicom.uid.BasicTextSRStorage, Modality="SR")], FOLDER)
    (FOLDER / "Thumbs.db").write_bytes(b"\0" * 300)
    (FOLDER / "readme.dcm").write_text("not DICOM")
    assert_same(read_image(FOLDER), scan())


def test_several_series_are_listed_and_picked():
    arterial = slices(scan(0), SeriesNumber=3, SeriesDescription="Liver Arterial [5.0]")
    save(arterial + slices(scan(1), SeriesNumber=12, SeriesDescription="Liver 门脉期"), FOLDER)
    listed = "3 'Liver Arterial [5.0]' (CT, 6 slices); 12 'Liver 门脉期' (CT, 6 slices)"
    assert refusal(read_image, FOLDER) == f"2 series fit; choose one with `series`: {listed}"
    for series, seed in (("12", 1), ("liver arterial [5.0]", 0), ("*门脉*", 1), (arterial[0].SeriesInstanceUID, 0)):
        assert_same(read_image(FOLDER, VolumeSelector(series=series)), scan(seed))
    assert "2 series fit" in refusal(read_image, FOLDER, VolumeSelector(series="liver*"))
    assert refusal(read_image, FOLDER, VolumeSelector(series="arterial")) == f"no series 'arterial'; it holds {listed}"
    assert refusal(read_image, FOLDER, VolumeSelector("mr", "3")).startswith("no MR series '3'")


@pytest.mark.parametrize("offset", [0, 2.4, 2.5])
@pytest.mark.parametrize(
    ("tag", "values"),
    [("AcquisitionNumber", (9, 10)), ("TemporalPositionIdentifier", (1, 2)), ("AcquisitionTime", ("095959", "100040"))],
)
def test_two_phases_in_one_series_are_never_one_volume(offset, tag, values):
    phases = [scan(0), scan(1, z=5 + offset)]
    for phase, value in reversed(list(zip(phases, values, strict=True))):
        save(slices(phase, SeriesInstanceUID="1.2.3", **{tag: value}), FOLDER)
    assert "holds 2 phases; choose one with `phase`: 1 (" in refusal(read_image, FOLDER)
    for number, phase in enumerate(phases, start=1):
        assert_same(read_image(FOLDER, VolumeSelector(phase=number)), phase)
    assert "no phase 3" in refusal(read_image, FOLDER, VolumeSelector(phase=3))


def test_phases_without_tags_go_by_instance_number_or_are_refused():
    first = slices(scan(0), SeriesInstanceUID="1.2.3")
    save(first + slices(scan(1), first=7, SeriesInstanceUID="1.2.3"), FOLDER)
    assert_same(read_image(FOLDER, VolumeSelector(phase=2)), scan(1))
    shifted = save(first + slices(scan(1, z=7.4), first=7, SeriesInstanceUID="1.2.3"), Path("shifted"))
    assert "unevenly spaced slices: 2.60 mm" in refusal(read_image, shifted)


def test_time_points_are_kept_apart_even_where_their_slices_would_fit_between_each_other():
    for number, phase in enumerate([scan(0), scan(1, z=7.5)], start=1):
        save(slices(phase, SeriesInstanceUID="1.2.3", SliceThickness=2.5, TemporalPositionIdentifier=number), FOLDER)
    assert_same(read_image(FOLDER, VolumeSelector(phase=1)), scan(0))


def test_echoes_and_phases_together():
    for seed, (time_point, echo_time) in enumerate([(1, 2.4), (1, 1.2), (2, 2.4), (2, 1.2)]):
        tags = {"TemporalPositionIdentifier": time_point, "EchoTime": echo_time, "SeriesInstanceUID": "1.2.3"}
        save(slices(scan(seed), "MR", **tags), FOLDER)
    assert "`echo`: 1 (echo time 1.2, 12 slices); 2 (echo time 2.4, 12 slices)" in refusal(read_image, FOLDER)
    assert_same(read_image(FOLDER, VolumeSelector(phase=2, echo=1)), scan(3))


@pytest.mark.parametrize(("numbers", "thickness"), [((1, 1, 1, 2, 2, 2), 7), ((1, 2, 1, 2, 1, 2), 4.5)])
def test_one_volume_taken_in_several_acquisitions_stays_whole(numbers, thickness):
    files = slices(scan(), SliceThickness=thickness)
    for file, number in zip(files, numbers, strict=True):
        file.AcquisitionNumber = number
    assert_same(read_image(save(files, FOLDER)), scan())


def test_enhanced_multi_frame_file():
    files = slices(scan(1), TemporalPositionIdentifier=2)[::-1] + slices(scan(0), TemporalPositionIdentifier=1)
    enhanced(files).save_as("dynamic.dcm", enforce_file_format=True)
    assert "2 phases" in refusal(read_image, Path("dynamic.dcm"))
    assert_same(read_image(Path("dynamic.dcm"), VolumeSelector(phase=2)), scan(1))


def test_a_missing_slice_is_located():
    files = slices(scan())
    message = refusal(read_image, save(files[:3] + files[4:], FOLDER))
    assert "10.00 mm between IM" in message
    assert "at 15.0 mm and" in message
    assert "at 25.0 mm, where the usual step is 5.00 mm" in message


@pytest.mark.parametrize(("copies", "where"), [(slice(2, 3), "1 position(s), first at 15.0"), (slice(6), "6 position")])
def test_duplicate_slices_are_located(copies, where):
    files = slices(scan())
    assert f"duplicate slices at {where}" in refusal(read_image, save(files + files[copies], FOLDER))


def test_positions_rounded_by_the_scanner_are_no_gap():
    files = slices(scan(spacing=(1, 1, 0.625)))
    for file in files:
        file.ImagePositionPatient = decimals(np.round(np.array(file.ImagePositionPatient, float), 1))
    assert read_image(save(files, FOLDER)).GetSpacing()[2] == pytest.approx(0.62)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kept", [140, 500, -20])
def test_a_cut_off_slice_is_named_even_at_the_end_of_the_stack(kept):
    files = slices(scan())
    save(files[:-1], FOLDER)
    last = save(files[-1:], FOLDER / "last") / "IM0000"
    last.write_bytes(last.read_bytes()[:kept])
    assert "last/IM0000 is damaged" in refusal(read_image, FOLDER)


def test_one_slice_and_an_empty_folder():
    assert "name a whole series' folder" in refusal(read_image, save(slices(scan()), FOLDER) / "IM0000")
    Path("empty").mkdir()
    assert "without DICOM files" in refusal(read_image, Path("empty"))


def test_too_many_voxels_are_refused_from_the_headers():
    files = slices(scan())
    for file in files:
        file.Rows = file.Columns = 60_000
    assert "60000×60000×6 voxels is over the limit" in refusal(read_image, save(files, FOLDER))


def test_real_series_equals_its_nifti(data):
    folder = data / "formats/rtstruct"
    assert_same(read_image(folder / "image"), read_image(folder / "nifti/MR_T1_image.nii.gz"), mm=0)
    ct = data / "formats/dicom_seg/ct-3slice"
    assert_same(read_image(ct), sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(ct))))
