"""Everything that is wrong with a cohort is found before anything is trained, each problem with its place."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from harness.cohort.reading.scan_files import NOT_A_COUNT
from harness.cohort.splits import TOO_FEW_PATIENTS
from harness.commands.features import write_features
from harness.execution.options import RunOptions
from harness.pipeline.preparing import scan_problems, staging
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.problems import exclude_patient
from tests.cohort.support import load, load_checked, oblique, raised_problems, refusal, voxels, written
from tests.helpers import (
    cli,
    clinical_cohort,
    clinical_rows,
    image_cohort,
    image_rows,
    lesion,
    read_benchmark,
    read_rows,
)
from tests.helpers import write_benchmark as write
from tests.imaging.formats.dicom_files import save, slices, square, write_rtstruct, write_seg
from tests.pipeline.support import kinds_and_rows


@pytest.fixture
def faulty_benchmark():
    """A cohort in which most rows have a fault of their own."""
    rows = image_rows(".", 14)
    Path(rows[0]["ct"]).unlink()
    image, mask = lesion(0)
    written(mask * 0, rows[1]["mask"])
    mask.SetOrigin((500, 0, 0))
    written(mask, rows[2]["mask"])
    rows[3]["ct"] = written(image, "cut.nii")
    rows[3]["ct"].write_bytes(rows[3]["ct"].read_bytes()[:-999])
    rows[4]["mvi"] = "maybe"
    rows[5]["ct"] = written(sitk.DICOMOrient(sitk.ReadImage(rows[6]["ct"]), "RAI"), "copy.nrrd")
    rows[7]["ct"], rows[7]["mask"] = rows[7]["mask"], rows[7]["ct"]
    rows[8]["afp"] = "see notes"
    written(sitk.GetImageFromArray(voxels(mask)), rows[9]["mask"])
    rows[10]["ct"] = "E:\\scans\\10.nii"
    return image_cohort(".", [*rows, rows[13]])


def test_a_problem_with_a_file_has_its_kind_and_place(faulty_benchmark):
    problems = raised_problems(load_checked, faulty_benchmark)
    of_files = [problem for problem in problems if problem.column in ("ct", "mask")]
    assert sorted((problem.row, problem.column, problem.kind, str(problem.file)) for problem in of_files) == [
        (2, "ct", staging.FILE_NOT_FOUND, "case-000_ct.nii.gz"),
        (3, "mask", staging.UNUSABLE_MASK, "case-001_mask.nii.gz"),
        (4, "mask", scan_problems.MASK_OUTSIDE_IMAGE, "case-002_mask.nii.gz"),
        (5, "ct", staging.UNUSABLE_IMAGE, "cut.nii"),
        (8, "ct", scan_problems.SCAN_OF_TWO_PATIENTS, "case-006_ct.nii.gz"),
        (9, "ct", staging.UNUSABLE_IMAGE, "case-007_mask.nii.gz"),
        (9, "mask", staging.UNUSABLE_MASK, "case-007_ct.nii.gz"),
        (11, "mask", scan_problems.MASK_WITHOUT_ORIGIN, "case-009_mask.nii.gz"),
        (12, "ct", staging.FILE_NOT_FOUND, "E:/scans/10.nii"),
        (16, "mask", scan_problems.DUPLICATE_LESION, "case-013_mask.nii.gz"),
    ]
    patient_by_row = {number: row["id"] for number, row in enumerate(read_rows("cohort.csv"), start=2)}
    for problem in of_files:
        assert problem.patient == patient_by_row[problem.row]
        assert exclude_patient(problem.patient) in problem.remedies


def test_every_problem_is_in_one_message_and_nothing_is_trained(faulty_benchmark):
    done = cli("run", "tumour_size", "--benchmark", faulty_benchmark, "--jobs", 1)
    assert done.returncode == 2
    assert done.stderr.count("Stopped by") == 1
    problems = done.stderr.partition("Stopped by 13 problems:\n")[2]
    for expected in (
        "row 2: case-000_ct.nii.gz: file not found",
        "row 3: case-001_mask.nii.gz: the mask is empty",
        "row 4: 100% of the mask case-002_mask.nii.gz lies outside",
        "row 5: cut.nii: damaged",
        "row 6, column 'mvi': unknown label 'maybe'",
        "row 8: the same scan is under two patients, 'case-006' and 'case-005' (row 7)",
        "row 9: case-007_mask.nii.gz: the image holds only 0 and 1, like a mask",
        "row 9: case-007_ct.nii.gz: the mask holds",
        "row 10, column 'afp': 'see notes' is not a number",
        "row 11: the mask case-009_mask.nii.gz has the size of case-009_ct.nii.gz but no position",
        "row 12: E:/scans/10.nii: file not found; write the path from the table's folder",
        "row 16: duplicate of row 15 (patient 'case-013')",
    ):
        assert f"  - cohort.csv, {expected}" in problems, done.stderr
    assert not Path("runs/test").exists()
    assert not Path("runs/.mvi-zoo-cache/fold").exists()


def test_too_few_of_a_class():
    (problem,) = raised_problems(load_checked, clinical_cohort(".", clinical_rows(9), "folds = 5"))
    assert (problem.kind, problem.column) == (TOO_FEW_PATIENTS, "mvi")
    assert "positive patients: 4, where 5 folds need at least 5" in problem.message


def test_mistyped_keys_are_listed_together():
    path = write(".", clinical_rows(), 'clinicl = ["age"]\nfolds = 1', '[images]\nct = { image = "x", phase = "late" }')
    message = refusal(read_benchmark, path)
    assert "unknown key 'clinicl' (did you mean 'clinical'?)" in message
    assert "folds: Input should be greater than or equal to 2" in message
    assert "images.ct.phase: it is a number, counted from 1" in message


def test_a_phase_cell_must_be_a_number():
    rows = [{"id": "a", "mvi": 1, "ct": "x", "n": "2.0"}, {"id": "b", "mvi": 0, "ct": "y", "n": "0"}]
    cohort, problems = load(write(".", rows, "", '[images]\nct = { image = "ct", phase = { column = "n" } }'))
    assert cohort.lesions[0].images["ct"].selector.phase == 2
    assert [(problem.kind, problem.row, problem.column) for problem in problems] == [(NOT_A_COUNT, 3, "n")]


@pytest.fixture
def export():
    """One patient's folder with two series, and three lesions drawn in a SEG and an RTSTRUCT."""
    image, large = lesion(0, 9)
    _, small = lesion(0, 4)
    files = slices(image, SeriesNumber=4)
    save(files + slices(lesion(1)[0], SeriesNumber=5), Path("病人"))
    write_seg("病人/seg.dcm", files, {"Large": large, "Small": small})
    write_rtstruct("rs.dcm", image, {"Cube": [square(2, 5, z) for z in (3, 4)]})
    cells = [("病人\\seg.dcm", "Large"), ("病人", "2"), ("rs.dcm", "")]
    rows = [
        {"id": "a", "n": number, "mvi": 0, "ct": "病人", "no": 4, "roi": mask, "part": segment}
        for number, (mask, segment) in enumerate(cells)
    ]
    written(image, "ct.nii.gz")
    written(large, "large.nii.gz")
    rows.append({**rows[0], "n": 3, "ct": "ct.nii.gz", "no": "", "roi": "large.nii.gz"})
    return rows


def per_row(rows):
    keys = 'lesion = "n"\nmask = "roi"\nsegment = { column = "part" }'
    return write(".", rows, keys, '[images]\nct = { image = "ct", series = { column = "no" } }')


def test_choices_per_row_and_a_key_that_covers_every_file(export):
    def keys():
        staged = load_checked(per_row(export[:3]), "predict")
        return staged, [staged.mask(lesion, "ct").task.key for lesion in staged.cohort.lesions]

    staged, before = keys()
    sizes = [voxels(lesion(0, radius)[1]).sum() for radius in (9, 4)] + [32]
    assert [staged.volume_ml(x) for x in staged.cohort.lesions] == pytest.approx(np.array(sizes) * 6.75 / 1000)
    assert staged.mask(staged.cohort.lesions[2], "ct").summary.diameter_mm == pytest.approx(np.sqrt(2 * 4.5**2 + 36))
    stored = b"".join(path.read_bytes() for path in Path("runs").rglob("*") if path.is_file())
    assert b"Secret" not in stored
    # The NIfTI copy has the digests of the DICOM image and mask.
    (duplicate,) = raised_problems(load_checked, per_row(export), "predict")
    assert (duplicate.kind, duplicate.row) == (scan_problems.DUPLICATE_LESION, 5)
    assert "duplicate of row 2" in duplicate.message

    path = min(Path("病人").glob("IM*"))
    path.write_bytes(path.read_bytes()[:-2] + b"\1\1")
    assert not set(keys()[1]) & set(before)


def test_a_seg_of_another_examination_is_refused(export):
    shutil.rmtree("病人")
    image, mask = lesion(0)
    save(slices(image, SeriesNumber=4), Path("病人"))
    write_seg("病人/seg.dcm", slices(image, FrameOfReferenceUID="1.2.3"), {"Large": mask})
    problems = raised_problems(load_checked, per_row(export[:1]), "predict")
    assert (scan_problems.MASK_OF_OTHER_SCAN, 2) in kinds_and_rows(problems)


def test_features_do_not_depend_on_how_the_anatomy_is_stored():
    image, mask = map(oblique, lesion(0))
    save(slices(sitk.DICOMOrient(image, "PIR")), Path("sagittal"))
    stored = {
        "a": ("a.nii.gz", "a_mask.nii.gz"),
        "b": ("sagittal", written(sitk.DICOMOrient(mask[6:23, 7:22, 2:12] * 255, "RAI"), "剪裁.nrrd")),
        "c": ("a.nii.gz", written(sitk.Expand(mask, [3, 3, 3], sitk.sitkNearestNeighbor), "fine.mha")),
    }
    written(image, "a.nii.gz")
    written(mask, "a_mask.nii.gz")
    Path("params.yaml").write_text("featureClass: {shape: [], firstorder: [], glcm: []}\nsetting: {binWidth: 10}")
    rows = [{"id": "p", "n": name, "ct": ct, "roi": roi} for name, (ct, roi) in stored.items()]
    benchmark = write(".", rows, 'lesion = "n"\nmask = "roi"', '[images]\nct = "ct"')
    write_features(BenchmarkFile.open(benchmark), Path("out.csv"), RunOptions("local", 1), params=Path("params.yaml"))
    first, *others = ([float(value) for value in list(row.values())[2:]] for row in read_rows("out.csv"))
    assert len(first) > 50
    np.testing.assert_allclose(others, [first, first], rtol=1e-5)
