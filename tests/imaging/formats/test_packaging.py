"""Images that come as two files, in a zip file, or as one of several volumes."""

import shutil
import zipfile
from pathlib import Path

import pytest
import SimpleITK as sitk

from harness.imaging.cached_volumes import load_volume
from harness.imaging.formats import archives
from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.formats.volumes import read_image, read_mask
from tests.cohort.support import assert_same, load_checked, refusal, written
from tests.imaging.formats.dicom_files import save, slices, square, write_rtstruct
from tests.imaging.scans import CT, MASK, as_image, cohort, new_name, saved

PAIRS = [(".mhd", ".raw"), (".nhdr", ".raw"), (".hdr", ".img")]


def zipped(*paths):
    with zipfile.ZipFile(archive := new_name(".zip"), "w", zipfile.ZIP_DEFLATED) as file:
        for path in paths:
            file.write(path, f"export/{path}")
    return archive


@pytest.mark.parametrize(("ending", "other"), PAIRS)
def test_a_header_and_its_voxels(ending, other):
    header = saved(CT, ending=ending)
    data = header.with_suffix(other)
    assert_same(read_image(header), as_image(CT))
    assert_same(read_image(zipped(header, data)), as_image(CT))
    data.write_bytes(data.read_bytes()[:-100])
    assert "damaged" in refusal(read_image, header)
    data.unlink()
    assert "is missing; keep both files in one folder" in refusal(read_image, header)


def test_the_cache_notices_a_change_to_the_voxels_alone():
    headers = [saved(CT + i, ending=ending) for i, (ending, _) in enumerate(PAIRS)]
    benchmark = cohort(*((header, saved(MASK)) for header in headers))

    def contents():
        staged = load_checked(benchmark, "predict")
        return {staged.image(lesion, "ct").content for lesion in staged.cohort.lesions}

    before = contents()
    for header, (_, other) in zip(headers, PAIRS, strict=True):
        header.with_suffix(other).write_bytes(header.with_suffix(other).read_bytes()[:-2] + b"\1\1")
    assert not contents() & before


def test_voxels_in_a_list_of_files_are_refused():
    header = saved(CT, ending=".mhd")
    header.write_text(header.read_text().replace(f"{header.stem}.raw", "slice%03d.raw 1 16 1"))
    assert "several files" in refusal(read_image, header)


@pytest.mark.parametrize("name", ["list.seq.nrrd", "list.mha", "list.nii"])
def test_phases_stored_as_channels(name):
    path = written(sitk.Compose([as_image(CT + i) for i in range(3)]), name)
    assert_same(read_image(path, VolumeSelector(phase=2)), as_image(CT + 1))
    assert "but 3; choose one with `phase`" in refusal(read_image, path)


def test_zipped_images_and_masks_leave_nothing_unpacked(monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    series = save(slices(as_image(CT)), Path("series"))
    contours = write_rtstruct(Path("rs.dcm"), as_image(CT), {"GTV": [square(2, 5, z) for z in (3, 4)]})
    benchmark = cohort((zipped(*series.iterdir()), zipped(contours)), (zipped(saved(CT + 1)), zipped(saved(MASK))))
    shutil.rmtree(series)
    contours.unlink()
    staged = load_checked(benchmark, "predict")
    first, second = staged.cohort.lesions
    assert_same(load_volume(staged.image(first, "ct").file.path), as_image(CT))
    assert [staged.volume_ml(first), staged.volume_ml(second)] == pytest.approx([32 * 0.00198, MASK.sum() * 0.00198])
    assert not list(tmp_path.rglob("export"))
    assert not list((tmp_path / "temporary").iterdir())


def test_zip_files_that_cannot_be_read(monkeypatch):
    image = saved(CT)
    assert "several images" in refusal(read_image, zipped(image, saved(MASK)))
    assert "holds no image" in refusal(read_image, zipped(zipped(image)))
    cut = zipped(image)
    cut.write_bytes(cut.read_bytes()[:-30])
    assert "cannot be unpacked" in refusal(read_mask, cut)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    assert "over the limit" in refusal(read_image, zipped(image))
    monkeypatch.setattr(archives, "MAX_FILES_IN_FOLDER", 0)
    assert "more than the limit" in refusal(read_image, zipped(image))


def test_a_zipped_header_cannot_lead_to_voxels_that_the_cache_does_not_watch():
    header = saved(CT, ending=".mhd")
    raw = header.with_suffix(".raw")
    header.write_text(header.read_text().replace(raw.name, str(raw.absolute())))
    assert "voxels are outside it" in refusal(read_image, zipped(header))
