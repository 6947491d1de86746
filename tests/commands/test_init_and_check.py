import base64
import re
import stat
import tomllib
from pathlib import Path

import pytest
import SimpleITK as sitk

from harness.cohort.columns import titles
from harness.commands.check import check_cohort
from harness.commands.init import write_draft
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from tests.cohort.support import load, refusal, voxels, written
from tests.helpers import cli, clinical_rows, image_cohort, image_rows, lesion, write_rows


def draft(rows):
    write_rows("My study.csv", rows)
    path, found = write_draft(Path("My study.csv"))
    return tomllib.loads(path.read_text(encoding="utf-8")), found


def test_init_keeps_what_is_known_before_surgery_and_says_why_not_the_rest():
    kept = {"Age": 60, "AFP (ng/mL)": ">1210", "Child-Pugh grade": "A", "BCLC stage": "B", "性别": "男"}
    identifiers = {"Name": "Li", "MRN": 5, "住院号": 3, "Operated": "2020-01-03"}
    postoperative = {"pT": "T2", "Edmondson grade": 2, "Recurrence": 1, "OS_months": 12, "病理分期": "II"}
    rows = [
        {"PatientID": f"{i:03d}", "Hospital": "A", "MVI": f"M{i % 3}", **kept, **identifiers, **postoperative}
        for i in range(9)
    ]
    keys, found = draft(rows)
    assert (keys["name"], keys["patient"], keys["site"], keys["clinical"]) == (
        "My-study",
        "PatientID",
        "Hospital",
        [*kept],
    )
    assert keys["label"] == {"column": "MVI", "positive": ["M1", "M2"], "negative": ["M0"], "exclude": []}
    assert [title for title, why in found.left_out.items() if "identifier" in why] == [*identifiers]
    assert [title for title, why in found.left_out.items() if "postoperative" in why] == [*postoperative]
    assert '#   "pT": looks postoperative' in Path("benchmark.toml").read_text(encoding="utf-8")
    assert stat.S_IMODE(Path("benchmark.toml").stat().st_mode) == 0o600
    assert "already holds benchmark.toml" in refusal(write_draft, Path("My study.csv"))


def test_init_tells_the_label_and_serial_numbers_from_their_lookalikes():
    kept = {"macrovascular_invasion": 0, "肝胆期瘤周低信号": 1}
    rows = [{"id": i, **kept, "label": i % 2, "code": f"{(i * 7368787 + 40123) % 10**7:07d}"} for i in range(30)]
    keys, found = draft(rows)
    assert (keys["label"]["column"], "肝胆期瘤周低信号" in keys["clinical"]) == ("label", True)
    assert "identifier" in found.left_out["code"]


def test_init_asks_which_of_two_labels_and_feeds_neither_to_a_method():
    keys, found = draft([{"id": i, "label": i % 2, "vascular invasion": i % 2} for i in range(8)])
    assert (keys["label"]["column"], keys["clinical"]) == ("vascular invasion", [])
    assert found.open_questions == ['Make sure that "vascular invasion" is the right column, and not "label".']


def test_init_guesses_neither_codes_nor_modality_nor_reference():
    files = {"arterial": "a.nii", "T2": "b.nii", "ROI": "c.nii"}
    keys, found = draft([{"id": i, "mvi": 1 + i % 2, **files} for i in range(4)])
    assert keys["images"] == {"CT_OR_MR_arterial": "arterial", "mr_t2": "T2"}
    assert (keys["mask"], keys["label"]["positive"], "reference" in keys) == ("ROI", [], False)
    assert len(found.open_questions) == 3


def test_titles_stay_text_in_the_draft():
    odd = ['a"\nseed = 9\n#', "back\\slash\x7f\x1b", 'grade"\nfolds = 3']
    keys, _ = draft([row | dict.fromkeys(odd, 1) for row in clinical_rows()])
    assert keys["clinical"] == ["age", "afp", *odd[:2]]
    assert not {"seed", "folds"} & set(keys)


@pytest.mark.parametrize("title", ["PT (s)", "PT_INR", "prothrombin_time", "tumor margin", "neoadjuvant", "AST"])
def test_preoperative_titles_are_not_taken_for_postoperative(title):
    assert titles.postoperative_hint(title) is None


def test_init_on_the_real_tables(data):
    path, found = write_draft(data / "tcga_lihc/clinical.tsv", Path("tcga.toml"))
    assert list(found.left_out) == ["histologic_diagnosis", "ajcc_tumor_pathologic_pt"]
    assert found.open_questions == ['Put each of the labels "Macro" under `positive`, `negative` or `exclude`.']
    path.write_text(path.read_text().replace("exclude = []", 'exclude = ["Macro"]'))
    cohort, problems = load(path)
    assert (len(cohort.patients), sum(cohort.labels.values()), problems) == (304, 94, [])
    path, _ = write_draft(data / "worc_liver/features.csv.gz", Path("w.toml"))
    assert tomllib.loads(path.read_text())["features"] == ["MR_*"]
    assert len(load(path)[0].lesions[0].features) == 1015
    sarcoma = load(write_draft(data / "sarcoma_mr_pet/cohort.csv", Path("s.toml"))[0])[0]
    assert sarcoma.benchmark.images == load(data / "sarcoma_mr_pet/benchmark.toml")[0].benchmark.images


def test_check_lists_problems_and_still_draws_the_rest_suspicious_first():
    rows = image_rows(".")
    rows[0]["ct"] = "lost.nii"
    rows[1]["id"] = "<script>alert(1)</script>"
    mask = lesion(0)[1]
    mask[0, 0, 0] = 1
    written(mask, rows[5]["mask"])
    written(lesion(9)[0] - 900, rows[6]["ct"])
    done = cli("check", "--benchmark", image_cohort(".", rows), "--jobs", 1)
    assert done.returncode == 2
    assert "row 2: lost.nii: file not found" in done.stderr
    assert "test: 8 patients, 4 positive; 8 lesions." in done.stdout
    sheet = Path("runs/test/contact-sheet.html")
    page = sheet.read_text(encoding="utf-8")
    assert re.findall(r"row (\d+),", page) == ["7", "8", "3", "4", "5", "6", "9"]
    assert "the mask has a speck" in page
    assert "not in Hounsfield units" in page
    assert "<script>" not in page
    assert stat.S_IMODE(sheet.stat().st_mode) == 0o600

    Path("last.jpg").write_bytes(base64.b64decode(re.findall(r'base64,([^"]+)', page)[-1]))
    red, _, blue = voxels(sitk.ReadImage("last.jpg")).astype(int).transpose(2, 0, 1)
    y, x = (red - blue > 100).nonzero()
    assert (y.mean(), x.mean()) == pytest.approx((96, 96), abs=2)
    assert red[86:106, 86:106].mean() > red[40:50, 40:150].mean() + 25


def test_check_overwrites_only_its_own_sheet():
    Path("mine.html").write_text("mine")
    assert "already holds mine.html" in refusal(check_cohort, BenchmarkFile.open(image_cohort(".")), Path("mine.html"))
