"""Headers of several rows, stray cells, exports of other programs, and guessed encodings."""

import csv
import re
import tomllib
import zipfile
from pathlib import Path

import openpyxl
import pytest

from harness.cohort.spreadsheet.limits import TABLE_TOO_LARGE
from harness.cohort.spreadsheet.table import UNKNOWN_COLUMN
from harness.commands.init import write_draft
from tests.cohort.support import raised_kinds, sole_message
from tests.cohort.tables import load_columns, load_file, load_rows, notes, places, stops, values

PATIENTS = [[f"p{i}", i % 2, 50 + i, 10 * i, 7 + i, i // 2] for i in range(4)]
GROUPS, TITLES = ["Preoperative", "", "Postoperative", ""], ["age", "afp", "stay", "drain"]
HEADERS = {
    "ids above": [["id", "mvi", *GROUPS], ["", "", *TITLES]],
    "ids below": [["", "", *GROUPS], ["id", "mvi", *TITLES]],
    "repeated": [["id", "mvi", "Preoperative", "Preoperative", "Postoperative", "Postoperative"], ["", "", *TITLES]],
    "three rows": [["id", "mvi", *GROUPS], ["", "", "Person", "Blood", "Ward", ""], ["", "", *TITLES]],
    "under a note": [["Postoperative findings", *[""] * 5], ["id", "mvi", *GROUPS], ["", "", *TITLES]],
}


def write_csv(rows):
    with Path("t.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return "t.csv"


def write_xlsx(rows, merged=(), **stray):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    for area in merged:
        book.active.merge_cells(area)
    for cell, text in stray.items():
        book.active[cell] = text
    book.save("t.xlsx")
    return "t.xlsx"


def write_ods(rows, more=""):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows) + more
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<office:body><table:table table:name="a">{body}</table:table></office:body>')
    return "t.ods"


@pytest.mark.parametrize("write", [write_csv, write_xlsx, write_ods])
@pytest.mark.parametrize("header", HEADERS)
def test_a_header_of_several_rows(write, header):
    name = write([*HEADERS[header], *PATIENTS])
    cohort, problems = load_file(name, clinical=["age", "afp"])
    assert (problems, cohort.doubts, values(cohort, "afp")) == ([], [], [0, 10, 20, 30])
    assert stops(load_file(name, features=["a*", "dr*"])[0]) == [("postoperative", "drain")]
    path, draft = write_draft(Path(name))
    keys = tomllib.loads(path.read_text())
    assert (keys["patient"], keys["clinical"], list(draft.left_out)) == ("id", ["age", "afp"], ["stay", "drain"])


def test_a_merged_group_ends_where_its_cell_does():
    rows = [["id", "mvi", "Postoperative"], ["", "", "stay", "drain", "age", "afp"], *PATIENTS]
    cohort, _ = load_file(write_xlsx(rows, ["A1:A2", "B1:B2", "C1:D1"]), clinical=["drain", "age"])
    assert stops(cohort) == [("postoperative", "drain")]


def test_one_title_in_two_groups_is_named_with_its_group():
    rows = [["id", "mvi", *GROUPS], ["", "", "age", "AFP", "stay", "AFP"], *PATIENTS]
    message = sole_message(UNKNOWN_COLUMN, load_rows, rows, clinical=["afp"])
    assert "did you mean 'Preoperative AFP' or 'Postoperative AFP'?" in message
    cohort, _ = load_rows(rows, clinical=["Preoperative AFP"])
    assert (values(cohort, "Preoperative AFP"), cohort.doubts) == ([0, 10, 20, 30], [])


def test_neither_a_patient_nor_a_note_is_taken_for_a_row_of_titles():
    cohort, problems = load_rows(
        [["Source:", "Pathology"], ["id", "mvi", "sex", ""], ["a", "no", "f", "x"]], clinical=["sex"]
    )
    assert (list(cohort.patients), problems, cohort.doubts) == (["a"], [], [])


def test_a_sheet_that_starts_further_in_keeps_its_row_numbers():
    rows = [[], [], ["", "", "id", "mvi", "x"], ["", "", "a", "perhaps", 1]]
    assert places(load_file(write_xlsx(rows))[1]) == [("unknown label", 4, "mvi")]


@pytest.mark.parametrize("states_its_range", [True, False])
def test_a_stray_cell_that_would_take_gigabytes_is_named(states_its_range):
    name = write_xlsx([["id", "mvi", *TITLES], *PATIENTS], ZZ90000=" ")
    if not states_its_range:
        with zipfile.ZipFile(name) as old, zipfile.ZipFile(name := "u.xlsx", "w") as new:
            for part in old.namelist():
                new.writestr(part, re.sub(rb"<dimension[^>]*>", b"", old.read(part)))
    assert "reaches to cell ZZ90000" in sole_message(TABLE_TOO_LARGE, load_file, name)


def test_a_stray_cell_in_an_opendocument_file_is_named_too():
    rows = [["id", "mvi", *TITLES], *PATIENTS]
    gap = '<table:table-row table:number-rows-repeated="89994"><table:table-cell/></table:table-row><table:table-row>'
    gap += '<table:table-cell table:number-columns-repeated="701"/>{}</table:table-row>'
    stray = '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
    path = write_ods(rows, gap.format(stray))
    assert "reaches to cell ZZ90000" in sole_message(TABLE_TOO_LARGE, load_file, path)
    assert len(load_file(write_ods(rows, gap.format("")))[0].patients) == 4


def test_a_stray_space_nearer_by_and_far_formatting_are_passed_over():
    book = openpyxl.load_workbook(write_xlsx([["id", "mvi", *TITLES], *PATIENTS], B120000=" "))
    book.active["XFD1000000"].number_format = "0.0"
    book.save("t.xlsx")
    cohort, problems = load_file("t.xlsx")
    assert (len(cohort.patients), problems) == (4, [])


@pytest.mark.parametrize(
    "rows",
    [
        [["Image type", "Feature Class", "Feature Name", "a", "b"], *[["original", "glcm", "Idm", 1, 2]] * 3],
        [["id", "a", "b"], ["mvi", 0, 1], ["original_glcm_Idm", 1, 2], ["original_glcm_Idn", 1, 2]],
    ],
)
def test_patients_in_columns_are_refused_as_such(rows):
    assert raised_kinds(load_rows, rows, features=["original*"]) == ["transposed table"]
    assert raised_kinds(write_draft, Path("t.csv")) == ["transposed table"]


def test_the_diagnostics_of_pyradiomics_are_no_features_unless_asked_for():
    kept = {"diagnostics_Mask-original_VoxelNum": [5, 6], "original_glcm_Idm": [1, 2]}
    export = kept | {"diagnostics_Versions_Numpy": ["1.2.3"] * 2}
    assert list(load_columns(export, features=["*"])[0].lesions[0].features) == ["original_glcm_Idm"]
    for table, patterns in ((export, ["diagnostics_Mask*", "orig*"]), (kept, ["*"])):
        assert list(load_columns(table, features=patterns)[0].lesions[0].features) == list(kept)


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "有"), ("cp1250", "mężczyzna"), ("cp1251", "жен")])
def test_a_guessed_encoding_is_named_and_can_be_settled(encoding, word):
    Path("t.csv").write_bytes(f"id,mvi,x\na,0,{word}\nb,1,other\n".encode(encoding))
    guessed, _ = load_file("t.csv", clinical=["x"])
    assert notes(guessed) == [("guessed encoding", None)]
    assert re.search("guessed to be (cp1252|gb18030).*`encoding`", guessed.doubts[0].message)
    assert write_draft(Path("t.csv"))[1].open_questions == [guessed.doubts[0].message]
    settled, _ = load_file("t.csv", clinical=["x"], encoding=encoding)
    assert (values(settled, "x"), settled.doubts) == ([word, "other"], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_no_guess(encoding):
    Path("t.csv").write_bytes("id,mvi,x\na,0,有\n".encode(encoding))
    assert not load_file("t.csv")[0].doubts
