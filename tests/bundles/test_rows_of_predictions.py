"""`predict` answers every row of the table, in its place."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from python_calamine import load_workbook

import harness
from harness.api.frames import write_frame
from harness.bundles.config import ModelInputs
from harness.cohort.columns.decimal_marks import NOT_A_NUMBER
from harness.cohort.spreadsheet.table import read_table
from harness.commands.predict import predict
from harness.commands.request import ScoringRequest
from harness.commands.train import train
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.new_table import benchmark_for
from harness.pipeline.preparing.validation import NO_PATIENTS
from tests.helpers import LOCAL, clinical_rows, image_rows, read_rows, refused, request, write_benchmark, write_entry

SCALED_AFP = "def fit(t, c):\n return {}\ndef predictor(w, c):\n return lambda s: s['afp'] / 20"
TABLE = [
    ["id", "lesion", "afp", "age"],
    ["", "", "", ""],
    ["10", "b", 8, 60],
    ["2", "a", 12, 61],
    ["", "", "", ""],
    ["10", "a", 11, 60],
    ["1", "a", 9, 59],
    ["Total", "", 40, 240],
]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    entry = write_entry(folder / "afp", SCALED_AFP)
    rows = [row | {"lesion": "a"} for row in clinical_rows()]
    file = BenchmarkFile.open(write_benchmark(folder, rows, 'lesion = "lesion"\nclinical = ["afp", "age"]'))
    train(str(entry), file, folder / "bundle", LOCAL, run=folder / "runs/test", threshold=0.5)
    return {"bundle": str(folder / "bundle"), "entry": entry}


def test_each_row_of_a_workbook_gets_its_patients_answer_in_its_place(bundle):
    with xlsxwriter.Workbook("new.xlsx") as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate(TABLE):
            sheet.write_row(number, 0, cells)
    model = request("phantom", **bundle).model
    for _ in range(2):  # It knows its own earlier output.
        predict(ScoringRequest(model, benchmark_for(Path("new.xlsx"), model.config), LOCAL), Path("out.xlsx"))
    assert load_workbook("out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python() == [
        ["patient", "probability", "class", "note", "lesion", "lesion_probability"],
        ["", "", "", "left out: the row is empty", "", ""],
        ["10", 0.55, 1, "", "b", 0.4],
        ["2", 0.6, 1, "", "a", 0.6],
        ["", "", "", "left out: the row is empty", "", ""],
        ["10", 0.55, 1, "", "a", 0.55],
        ["1", 0.45, 0, "", "a", 0.45],
        ["Total", "", "", "left out: the row holds totals", "", ""],
    ]


@pytest.mark.thorough
def test_a_row_without_its_mask_says_so_and_no_lesion_stands_in_for_it():
    rows = [row | {"lesion": 1} for row in image_rows(".", patients=6)]
    keys, images = 'mask = "mask"\nlesion = "lesion"\n', '[images]\nct_arterial = "ct"'
    file = BenchmarkFile.open(write_benchmark(".", rows, keys, images))
    train("tumour_size", file, Path("bundle"), LOCAL, threshold=0.5)
    second_lesion = rows[2] | {"lesion": 2, "mask": ""}
    new = [rows[5], second_lesion, rows[3], rows[2], rows[0]]
    benchmark = write_benchmark(".", new, f'{keys}exclude_patients = ["case-003"]', images)
    predict(request(benchmark), Path("out.csv"), Path("why"))
    answers = read_rows("out.csv")
    assert [row["patient"] for row in answers] == [row["id"] for row in new]
    assert [row["class"] for row in answers] == ["1", "", "", "", "0"]
    reasons = [
        "left out: no image or mask under 'mask'",
        "left out: listed under exclude_patients",
        "left out: another lesion of this patient lacks an image or a mask",
    ]
    assert [(row["probability"], row["note"]) for row in answers[1:4]] == [("", reason) for reason in reasons]
    explained = [row for row in read_rows("why/explanations.csv") if row["name"] in ("probability", "flag")]
    assert [row["value"] for row in explained] == [answers[0]["probability"], *reasons, answers[4]["probability"]]


@pytest.mark.thorough
def test_with_partial_masks_only_a_model_that_needs_one_leaves_a_row_out():
    rows = image_rows(".", patients=6)
    images = '[images]\nct_arterial = "ct"'
    file = BenchmarkFile.open(write_benchmark(".", rows, 'mask = "mask"', images))
    train("tumour_size", file, Path("bundle"), LOCAL, threshold=0.5)
    rows[1]["mask"] = ""
    partial = write_benchmark(".", rows, 'mask = "mask"\nmasks = "partial"', images)
    predict(request(partial), Path("size.csv"))
    notes = [row["note"] for row in read_rows("size.csv") if not row["probability"]]
    assert notes == ["left out: no image or mask under 'mask'"]

    code = "def prepare(case, c): return {}\ndef fit(t, c): return {}\ndef predictor(w, c): return lambda s: 0.25"
    entry = write_entry("zoo/whole_scan", code, 'needs = ["images"]')
    file = BenchmarkFile.open(partial)
    train(str(entry), file, Path("whole_scan"), LOCAL, threshold=0.5)
    answers = harness.load_model("whole_scan", backend="local", jobs=1).predict(file.benchmark.table)
    assert answers.probability.tolist() == [0.25] * 6


@pytest.mark.thorough
def test_a_table_in_which_every_row_lacks_its_mask_is_answered_with_the_reason():
    rows = image_rows(".", patients=8)
    keys, images = 'mask = "mask"\nbudget = "quick"', '[images]\nct_arterial = "ct"'
    file = BenchmarkFile.open(write_benchmark(".", rows, keys, images))
    train("radiomics_logistic", file, Path("bundle"), LOCAL, threshold=0.5)
    benchmark = write_benchmark(".", [rows[0] | {"mask": ""}], keys, images)
    predict(request(benchmark), Path("out.csv"), Path("why"))
    reason = "left out: no image or mask under 'mask'"
    assert read_rows("out.csv") == [{"patient": rows[0]["id"], "probability": "", "class": "", "note": reason}]
    assert [row["value"] for row in read_rows("why/explanations.csv")] == [reason]
    answers = harness.load_model("bundle", backend="local", jobs=1).predict(benchmark)
    assert answers.probability.dtype == float and answers.probability.isna().all()
    with refused(NO_PATIENTS, match="1 without an image or mask"):
        request(benchmark).load_cohort("evaluate")


def test_a_frame_with_two_header_rows_or_a_header_among_its_rows_keeps_its_rows(bundle):
    model = harness.load_model(**bundle, backend="local", jobs=1)
    text = "Patient,Before surgery,Before surgery\nid,afp,age\nN2,8,60\n,,\nN1,12,61\n,,\n"
    answers = model.predict(pd.read_csv(io.StringIO(text), header=[0, 1]))
    np.testing.assert_array_equal(answers.probability, [0.4, np.nan, 0.6, np.nan])
    answers = model.predict(pd.read_csv(io.StringIO(text.replace("Patient", "id"))).set_axis([7] * 5))
    np.testing.assert_array_equal(answers.probability, [np.nan, 0.4, np.nan, 0.6, np.nan])
    assert answers.index.tolist() == [7] * 5 and answers.note.iloc[0].startswith("left out")
    with refused(NOT_A_NUMBER, match=r"first row counts as row 3\), row 5", row=5, column="afp"):
        model.predict(pd.read_csv(io.StringIO(text.replace("12", "high")), header=[0, 1]))


def titled(*levels):
    return lambda frame: frame.set_axis(pd.MultiIndex.from_arrays(levels), axis="columns")


@pytest.mark.parametrize(
    "reshape",
    [
        lambda frame: frame.set_index("id"),
        lambda frame: frame.set_index(["afp", "id"]),
        lambda frame: frame.set_index("id", drop=False),
        lambda frame: frame.drop(columns="id").set_axis([3, 3, 1]),
        lambda frame: frame.assign(remark=["a\rb", 'c"\n\nd', "e;f;g;h"]),
        lambda frame: frame.rename_axis(columns="what", index="where"),
        titled(["id", "afp"], ["Unnamed: 0_level_1", "ng/mL"]),
        titled(["A", "A"], ["B", "B"], ["C", "D"], ["E", "F"], ["id", "afp"]),
        lambda frame: frame.groupby("id", sort=False).agg({"afp": ["mean"]}),
        lambda frame: titled(["Patient", "Blood"], ["id", "afp"])(frame).set_index(("Patient", "id")),
        lambda frame: titled(["Patient", "Blood"], ["name", "afp"])(frame),
    ],
)
def test_a_frame_of_any_shape_is_read_back_row_by_row(reshape):
    frame = reshape(pd.DataFrame({"id": ["z", "a", "m"], "afp": [8.5, 12.5, 9.5]}))
    inputs = ModelInputs.model_construct(numbers=["afp"], categories={}, features=[], titles={"patient": "id"})
    numbers = write_frame(frame, inputs, Path("frame.csv"))
    table = read_table(Path("frame.csv"), ["id", "afp"])
    assert [row.number for row in table.rows] == list(numbers)
    assert [row.cells[table.column("afp")] for row in table.rows] == ["8.5", "12.5", "9.5"]
    assert [row.cells[table.column("id")] for row in table.rows] in (["z", "a", "m"], ["row 0", "row 1", "row 2"])


def test_a_frame_may_carry_an_array_among_its_attributes():
    frame = pd.DataFrame({"patient": ["a", "b"], "afp": [8, 12]})
    frame.attrs["weights"] = np.ones(2)
    write_frame(frame, ModelInputs.model_construct(numbers=["afp"], categories={}, features=[]), Path("frame.csv"))
    assert read_rows("frame.csv") == [{"patient": "a", "afp": "8"}, {"patient": "b", "afp": "12"}]
