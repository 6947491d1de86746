import csv
import gzip
import io
import math
from pathlib import Path

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.cohort.benchmark import Benchmark
from harness.cohort.columns.paths import locate
from harness.cohort.load import load_cohort
from harness.cohort.spreadsheet import limits, numbers
from harness.cohort.spreadsheet.table import read_table
from tests.cohort.support import raised_kinds, raised_problems, sole_message
from tests.cohort.tables import places

ROWS = [["id", "mvi", "afp", "sex"], ["007", "Yes", 1210.5, "F"], ["7", " no ", 3, "M"], ["8", "NO", "", "m"]]
READ = [("007", 1, "1210.5", "f"), ("7", 0, "3.0", "m"), ("8", 0, "nan", "m")]


def text(rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(rows)
    return out.getvalue()


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


def load(content, name="t.csv", **keys):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    keys = {"clinical": ["afp", "sex"], "label": {"column": "mvi"}} | keys
    return load_cohort(Benchmark(name="t", table=name, patient="id", **keys), Path())


def read(*arguments, **keys):
    cohort, problems = load(*arguments, **keys)
    assert problems == []
    return [
        (lesion.patient, lesion.label, repr(lesion.clinical["afp"]), lesion.clinical["sex"])
        for lesion in cohort.lesions
    ]


def column(cells, separator=",", **keys):
    rows = [["id", "mvi", "afp"], *([f"p{i:02d}", 0, cell] for i, cell in enumerate(cells))]
    cohort, problems = load(text(rows, separator), clinical=["afp"], **keys)
    return problems or [lesion.clinical["afp"] for lesion in cohort.lesions]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", text(ROWS)),
        ("t.tsv", text(ROWS, "\t")),
        ("t.csv.gz", gzip.compress(text(ROWS).encode(), mtime=0)),
        ("t.csv", text(ROWS, ";").replace(".", ",")),
        ("t.csv", text([["HCC study, 2024"], [], ROWS[0], ROWS[1], ["", "", "", ""], *ROWS[2:], []])),
        ("t.csv", "sep=;\n" + text(ROWS, ";")),
        *(("t.txt", text(ROWS, "\t").encode(encoding)) for encoding in ("utf-8-sig", "utf-16", "utf-16-le")),
    ],
    ids=lambda value: value if value[:2] == "t." else "",
)
def test_every_form_of_a_table_reads_alike(name, content):
    assert read(content, name) == READ
    assert read_table(Path(name), ()).header == ROWS[0]


def test_workbook_and_its_sheets():
    assert read(None, workbook("t.xlsx", Notes=[["see Data"]], Data=[["Title"], [], *ROWS])) == READ
    two = workbook("two.xlsx", Old=ROWS[:2], Final=ROWS)
    [problem] = raised_problems(load, None, two)
    assert problem.kind == "ambiguous sheet"
    assert [(remedy.key, remedy.value) for remedy in problem.remedies] == [("sheet", "Old"), ("sheet", "Final")]
    assert read(None, two, sheet="final") == READ
    assert raised_kinds(load, None, two, sheet="New") == ["unknown sheet"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("gbk", words) for words in ("男 女", "阳性 阴性", "有 无", "张伟 王芳", "华西医院 A")]
    + [("cp1252", words) for words in ("Zürich Genève", "männlich weiblich", "Peña Sí", "µg/l é", "Größe x")],
)
def test_short_files_in_legacy_encodings(encoding, words):
    rows = [[f"00{i}", i % 2, 3.5, word] for i, word in enumerate(words.split() * 3)]
    Path("t.csv").write_bytes(text([ROWS[0], *rows]).encode(encoding))
    assert [row.cells[3] for row in read_table(Path("t.csv"), ["id"]).rows] == words.split() * 3


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "男"), ("cp1252", "°c"), ("cp1251", "жен")])
def test_a_stated_encoding_settles_what_detection_cannot(encoding, word):
    assert read(f"id,mvi,afp,sex\n1,0,3,{word}".encode(encoding), encoding=encoding) == [("1", 0, "3.0", word)]
    assert raised_kinds(load, None, encoding="klingon") == ["unknown encoding"]


def test_a_row_of_totals_is_no_patient():
    cohort, problems = load(text([*ROWS, ["Total", 1, 1213.5, ""]]))
    assert (list(cohort.patients), cohort.exclusions, problems) == (["007", "7", "8"], {}, [])


def test_a_formula_error_is_not_taken_for_an_empty_cell():
    [problem] = load(None, workbook("t.xlsx", Data=[*ROWS, ["9", "no", "#DIV/0!", "F"]]))[1]
    assert places([problem]) == [("not a number", 5, "afp")]
    assert "'#DIV/0!'" in problem.message


def test_laboratory_bounds_keep_a_column_numeric():
    assert column([">1210", "<2", "≥ 400", "＜0.5", "17.25"]) == [1210, 2, 400, 0.5, 17.25]


def test_stray_text_among_numbers_names_its_cell():
    [problem] = column(["12", "haemolysed", "3.5", "40"])
    assert problem.message.startswith("t.csv, row 3, column 'afp': 'haemolysed' is not a number")
    assert math.isnan(column(["12", "haemolysed", "3.5"], missing=["Haemolysed"])[1])
    assert column(["1", "2", "3", "3a"], categories=["afp"]) == ["1", "2", "3", "3a"]


def test_a_thousands_mark_is_settled_by_its_neighbours_or_refused():
    assert column(["1,250", "3.5"]) == [1250, 3.5]
    assert column(["1,250", "3,5"], ";") == [1.25, 3.5]
    assert column(["1.250", "3,5"], ";") == [1250, 3.5]
    assert "could be 1250 or 1.25" in column(["1,250", "3"])[0].message


def test_a_stray_separator_does_not_shift_columns():
    [problem] = raised_problems(load, "id,mvi,afp,sex\n1,0,3,5,F\n")
    assert (problem.kind, problem.row) == ("ragged row", 2)
    assert "5 cells under a header of 4" in problem.message


def test_labels_and_whole_patient_exclusion():
    rows = ["a,1,M0,x", "a,2,,x", "b,1,m1 ,x", "b,2,M0,x", "c,1,Macro,x", "c,2,M1,x", "d,1,M0,x", "d,2,M2,", "e,1,M0,x"]
    label = {"column": "mvi", "positive": ["M1", "M2"], "negative": ["M0"], "exclude": ["macro"]}
    content = "\n".join(["id,lesion,mvi,ct", *rows])
    cohort, problems = load(content, clinical=[], lesion="lesion", label=label, images={"ct": "ct"})
    assert (cohort.labels, problems) == ({"b": 1, "e": 0}, [])
    assert cohort.exclusions == {"excluded label": 1, "no label": 1, "without an image or mask": 1}


def test_no_method_is_given_the_label():
    assert raised_kinds(load, text(ROWS), clinical=["MVI"]) == ["forbidden column"]
    assert list(load(text(ROWS), clinical=["sex"], features=["*"])[0].lesions[0].features) == ["afp"]


def test_limits(monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", "x"
    book.save("far.xlsx")
    assert "reaches to cell XFD1048576" in sole_message(limits.TABLE_TOO_LARGE, load, None, "far.xlsx")
    too_many_rows = "id,mvi\n" + "1,0\n" * 100_001
    assert "more than the limit of 100,000 rows" in sole_message(limits.TABLE_TOO_LARGE, load, too_many_rows)
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    assert "once unpacked" in sole_message(limits.TABLE_TOO_LARGE, load, gzip.compress(b"0" * 5000), "t.csv.gz")


def test_paths_from_windows(tmp_path):
    scan = tmp_path / "Study" / "病人 1" / "Müller.nii"
    scan.parent.mkdir(parents=True)
    scan.touch()
    for cell in (
        "病人 1\\Müller.nii",
        '".\\病人 1\\MU\u0308LLER.NII"',
        "D:\\Data\\study\\病人 1\\Müller.nii",
        str(scan),
    ):
        assert locate(cell, tmp_path / "Study").samefile(scan)
    assert not locate("D:\\Other\\病人 1\\Müller.nii", tmp_path / "Study").exists()


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(".,"), st.sampled_from(["", ">", "<= "]))
def test_a_number_is_read_back_under_its_own_mark(value, mark, bound):
    assert numbers.single_value(numbers.readings(bound + repr(value).replace(".", mark)), {mark}) == value


@given(
    st.lists(st.decimals(-(10**7), 10**7, places=3), min_size=1, max_size=6),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.integers(0, 3),
)
def test_a_column_with_thousands_marks_is_right_or_refused(values, marks, decimals):
    cells = [f"{value:,.{decimals}f}".translate(str.maketrans(",.", marks)) for value in values]
    outcome = column(cells, ";")
    expected = [float(f"{value:.{decimals}f}") for value in values]
    assert outcome == expected or {problem.kind for problem in outcome} == {"ambiguous number"}


@given(st.text(max_size=12))
def test_any_text_is_a_finite_number_or_none(cell):
    assert all(map(math.isfinite, numbers.readings(cell).values()))


@given(
    st.lists(st.lists(st.text('07aZé男 ,;|\t"\n', max_size=6).map(str.strip), min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
@example([["é", "é"], ["é", "é"]], ",", "utf-8")
def test_any_cells_are_read_back(rows, separator, encoding):
    rows = [[f"{i:03d}", *row] for i, row in enumerate(rows)]
    Path("t.csv").write_bytes(text([["id", "a", "b"], *rows], separator).encode(encoding))
    assert [row.cells for row in read_table(Path("t.csv"), ["id", "a"]).rows] == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_few_symbols_do_not_change_the_encoding(encoding):
    rows = [["id", "mvi", "afp", "sex"], *([i, i % 2, "≥1210" if i % 4 == 0 else 12.5, "f"] for i in range(60))]
    cohort, problems = load(text(rows).encode(encoding))
    assert (problems, {lesion.clinical["afp"] for lesion in cohort.lesions}) == ([], {1210, 12.5})


def afp(cells, separator=",", **keys):
    rows = [["id", "mvi", "afp", "sex"], *([i, i % 2, cell, "f"] for i, cell in enumerate(cells))]
    cohort, problems = load(text(rows, separator), **keys)
    return [str(lesion.clinical["afp"]) for lesion in cohort.lesions], problems


def test_the_two_sides_of_a_cut_off_stay_apart():
    assert afp(["<=400", ">400", ">400"]) == (["<=400", ">400", ">400"], [])
    assert places(afp(["<=400", ">400", "≤400", "12"])[1]) == [("two sides of a cut-off", 3, "afp")]


def test_a_missing_code_is_recognised_with_decimals():
    assert afp(["-999.0", "999.000", "5"], missing=["-999", "999"]) == (["nan", "nan", "5.0"], [])


def test_powers_and_a_lone_thousands_point_are_refused():
    assert places(afp(["10³", "1", "2", "3"])[1]) == [("not a number", 2, "afp")]
    [problem] = afp([">1.210", "12", "850", "3"], "\t")[1]
    assert "could be 1.21 or 1210" in problem.message


def test_a_patient_is_not_taken_for_a_total_nor_na_for_a_site():
    rows = [
        ["resection", "id", "mvi", "site"],
        ["Partial", "a", 0, "#N/A"],
        ["Total", "b", 1, "X"],
        ["Total", "", 1, ""],
    ]
    cohort, problems = load(text(rows), clinical=[], site="site")
    assert (problems, [(lesion.patient, lesion.site) for lesion in cohort.lesions]) == ([], [("a", ""), ("b", "x")])
