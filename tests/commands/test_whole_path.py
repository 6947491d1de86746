"""From a hospital's files to a leaderboard."""

import re
import shlex
import tomllib
from pathlib import Path

import openpyxl
import pytest
import SimpleITK as sitk

import harness
from harness.cohort.benchmark import Benchmark, Endpoint, ImageColumns, Label
from harness.cohort.phantom.patients import draw_patient
from harness.cohort.phantom.render import write_scans
from tests.helpers import cli, lesion, read_rows, write_benchmark
from tests.imaging.formats.dicom_files import save, slices, write_seg

DOCS = Path(__file__).parents[2] / "docs"


def write_sheet(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def write_study(titles):
    Path("masks").mkdir()
    rows = []
    for i in range(1, 11):
        image, mask = lesion(i, 6 + 3 * (i % 2) + i / 10)
        files = slices(image, SeriesNumber=3, SeriesDescription="Liver arterial")
        folder = save(
            files + slices(image + 9, SeriesNumber=5, SeriesDescription="Liver portal"), Path(f"scans/{i:03d}")
        )
        seg = write_seg(f"masks/{i:03d}.dcm", files, {"Tumor": mask})
        afp = ">1210" if i == 1 else 3.2 * i
        follow_up = [5 * i, int(i % 3 > 0)]
        rows.append([f"{i:03d}", f"Name {i}", 50 + i, afp, "II", f"M{i % 2}", *follow_up, *[str(folder)] * 2, seg])
    write_sheet("cohort.xlsx", [titles, *rows])
    write_sheet("new-patients.xlsx", [titles, rows[0]])


@pytest.mark.thorough
def test_the_walk_through_ends_in_a_manuscript_and_a_prediction():
    page = (DOCS / "cohort.md").read_text(encoding="utf-8")
    write_study(re.search(r"^\| (Patient ID.*) \|$", page, re.MULTILINE)[1].split(" | "))
    codes = []
    file = Path("benchmark.toml")
    for kind, block in re.findall(r"```(sh|text|toml)\n(.*?)```", page, re.DOTALL):
        if kind == "sh":
            done = cli(*shlex.split(block)[1:])
            codes.append(done.returncode)
        elif kind == "text":
            assert set(block.splitlines()) <= set((done.stdout + done.stderr).splitlines()), done
        else:
            for line in block.splitlines():
                key = line.split()[0]
                edited, places = re.subn(rf'^(# )?{key} = ".*$', line, file.read_text(), flags=re.MULTILINE)
                assert places == 1
                file.write_text(edited)
    assert codes == [0, 2, 0, 0, 0, 0, 0], done.stderr
    assert re.search(r"tumour_size.*\b1\.00", Path("leaderboard.md").read_text(encoding="utf-8"))
    made = {path.name for path in Path("paper/report_files").iterdir()}
    assert {"manuscript.docx", "checklist_clear.csv", "survival.csv", "roc_overlaid.pdf"} <= made
    assert "Combined model" in Path("paper/report_files/auc.csv").read_text(encoding="utf-8")
    header, row = openpyxl.load_workbook("new-patients-predictions.xlsx").active.values
    assert (header[:2], row[0]) == (("patient", "probability"), "001")


def test_the_reference_has_every_key_and_a_valid_example():
    page = (DOCS / "benchmark-file.md").read_text(encoding="utf-8")
    documented = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)))
    keys = {key for model in (Benchmark, Label, ImageColumns, Endpoint) for key in model.model_fields}
    assert set(documented) == keys - {"label", "images", "survival"}
    example = Benchmark.model_validate(tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]))
    assert example.choice_columns == ["portal_series"]


@pytest.mark.slow
def test_dicom_with_seg_and_xlsx_predicts_as_nifti_does():
    names = ("ct_arterial", "ct_portal", "mr_t2")
    nifti = []
    dicom = [["id", "mvi", "export", "mask"]]
    for index in range(10):
        patient = draw_patient(0, index)
        folder = f"{index:03d}"
        write_scans(patient, Path("nifti", folder))
        nifti.append({"id": folder, "mvi": int(patient.mvi)} | {n: f"{folder}/{n}.nii.gz" for n in (*names, "mask")})
        image, mask, *others = (sitk.ReadImage(f"nifti/{nifti[-1][n]}") for n in (names[0], "mask", *names[1:]))
        series = [
            slices(volume, name[:2].upper(), SeriesDescription=name)
            for name, volume in zip(names, (image, *others), strict=True)
        ]
        save([file for files in series for file in files], Path("dicom", folder))
        write_seg(Path("dicom", folder, "seg.dcm"), series[0], {"Tumor": mask})
        dicom.append([folder, "yes" if patient.mvi else "no", folder, f"{folder}\\seg.dcm"])

    keys = 'mask = "mask"\nreference = "ct_arterial"\nfolds = 2\nbudget = "quick"'
    text = write_benchmark("nifti", nifti, keys, "[images]\n" + "".join(f'{n} = "{n}"\n' for n in names)).read_text()
    text = re.sub(r'^(\w+) = "\1"$(?<!mask")', r'\1 = { image = "export", series = "\1" }', text, flags=re.MULTILINE)
    Path("dicom/benchmark.toml").write_text(text.replace("cohort.csv", "cohort.xlsx"))
    write_sheet("dicom/cohort.xlsx", dicom)

    found = {}
    for form in ("nifti", "dicom"):
        harness.run(
            ["tumour_size", "radiomics_logistic"], benchmark=f"{form}/benchmark.toml", out=f"{form}/run", jobs=1
        )
        found[form] = read_rows(f"{form}/run/predictions.csv")
    assert len({row["probability"] for row in found["nifti"]}) > 15
    assert found["dicom"] == found["nifti"]
