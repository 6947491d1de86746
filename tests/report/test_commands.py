"""When the commands draw a report or an explanation, and where they put it."""

import stat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from sklearn.metrics import roc_auc_score

import harness
from harness.commands import explain
from harness.commands.predict import predict
from harness.errors import InputError
from harness.files import read_json
from harness.imaging.inspection.pictures import choose_slice, save_explanation
from harness.report.document import page
from harness.report.document.sections import features
from harness.results.folder import StoredRun
from harness.results.output import OUTPUT_TAKEN, OUTPUT_UNWRITABLE
from tests.helpers import (
    cli,
    clinical_cohort,
    image_cohort,
    image_rows,
    lesion,
    read_rows,
    request,
    train,
    write_benchmark,
    write_entry,
)
from zoo.common.crops import tumour_slices

SEGMENTER = """
import SimpleITK as sitk
from harness.contract import Prediction

def prepare(case, context):
    return {"volume": sitk.GetArrayFromImage(case.images["ct_arterial"])}

def fit(train, context):
    return {}

def predictor(weights, context):
    return lambda s: Prediction(0.25, mask=s["volume"] > 95, explanation={"deciding_slice": 6})
"""


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_the_report_is_drawn_once_and_never_stale(monkeypatch, messages):
    rows = [{"id": f"case-{i}", "lesion": 0, "mvi": i % 2, "f_a": i % 2 + i / 7, "f_b": i % 5} for i in range(20)]
    rows += [{**rows[0], "lesion": n, "f_a": 3} for n in (1, 2, 3)]
    options = {
        "benchmark": write_benchmark(".", rows, 'features = ["f_*"]\nlesion = "lesion"\nfolds = 2'),
        "out": "run",
    }
    monkeypatch.delenv("MVI_ZOO_REPORT")
    harness.run(write_entry("a", manifest='needs = ["radiomics"]'), **options)
    best, other = read_rows("run/report_files/top_features.csv")
    expected = roc_auc_score([row["mvi"] for row in rows[:20]], [9 / 4, *(row["f_a"] for row in rows[1:20])])
    assert (best["Feature"], best["Patients"], float(best["AUC"])) == ("f_a", "20", pytest.approx(expected))
    assert (float(best["q"]), float(other["q"])) == pytest.approx((2 * float(best["p"]), 1))
    assert (mode("run/associations/table.json"), mode("run/report.html")) == (0o600, 0o644)

    monkeypatch.setattr(page, "run_page", lambda *_: 1 / 0)
    harness.run("a", **options)
    harness.run("a", **options, report=False)
    assert Path("run/report.html").exists() and "could not be drawn" not in " ".join(messages)

    Path("run/report_files/mine.txt").write_text("mine")
    Path("run/report_files/manuscript.docx").write_text("edited")
    done = cli("run", "tumour_size", "--benchmark", "benchmark.toml", "--out", "run", "--no-report")
    assert [path.read_text() for path in Path("run/earlier").glob("*/report_files/*")] == ["edited"]
    assert (done.returncode, Path("run/report.html").exists()) == (0, False)
    assert [path.name for path in Path("run/report_files").iterdir()] == ["mine.txt"]

    assert harness.run("a", **options) == read_json(Path("run/results.json"))
    assert "could not be drawn: ZeroDivisionError" in " ".join(messages)
    assert not (Path("run/report.html").exists() or list(Path("run").glob(".draft-*")))


def test_an_image_run_records_diameters_and_tests_the_extracted_features():
    entry = write_entry("a", "def fit(t, c):\n return {}\ndef predictor(w, c):\n return lambda s: 0.5", "")
    (entry / "entry.toml").write_text('title = "a"\nneeds = ["radiomics"]\n[radiomics]\nparams = "p.yaml"')
    (entry / "p.yaml").write_text("imageType:\n  Original: {}\nfeatureClass:\n  shape: [MeshVolume]\n")
    harness.run(entry, benchmark=image_cohort("."), out="run")
    run = StoredRun.read(Path("run"))
    assert [patient.diameter_mm for patient in run.cohort.patients] == pytest.approx(
        [2 * (6.7 + 4 * (i % 2) + i / 8) for i in range(8)], abs=2
    )
    top = list(features.blocks(run))[2].rows[0]
    assert top[:5] == ("ct_arterial_tumour_original_shape_MeshVolume", "a", 8, 1, "positives")
    assert not Path("run/report.html").exists()


@pytest.mark.thorough
def test_explain_draws_each_prediction_into_a_private_folder():
    rows = image_rows(".", 4)
    rows[0]["id"], rows[1]["id"] = "../a", "..?a"
    entry = write_entry("a", SEGMENTER, 'needs = ["images", "training_mask"]')
    train(str(entry), image_cohort(".", rows), Path("bundle"))
    Path("why").mkdir(mode=0o755)
    done = cli(
        "predict", "bundle", "--entry", entry, "--benchmark", "benchmark.toml", "--out", "p.csv", "--explain", "why"
    )
    assert done.returncode == 0, done.stderr
    explained = read_rows("why/explanations.csv")
    assert [(r["name"], r["value"]) for r in explained[:2]] == [("probability", "0.25"), ("deciding_slice", "6")]
    pictures = {row["patient"]: Path("why", row["value"]) for row in explained if row["name"] == "picture"}
    assert list(pictures) == [row["id"] for row in rows]
    assert sorted(pictures.values()) == sorted(Path("why").glob("*.png"))
    assert (mode("why"), {mode(path) for path in Path("why").iterdir()}) == (0o700, {0o600})
    with Image.open(pictures["../a"]) as picture:
        assert (np.asarray(picture.convert("RGB")) == (0x56, 0xB4, 0xE9)).all(axis=2).sum() > 100

    train(str(write_entry("b")), clinical_cohort("table"), Path("tabular"))
    predict(request("table/benchmark.toml", "tabular", Path("b")), Path("p.csv"), Path("why"))
    assert not list(Path("why").glob("*.png"))
    explained = [row["value"] for row in read_rows("why/explanations.csv") if row["name"] == "probability"]
    assert explained == [row["probability"] for row in read_rows("p.csv")]
    for folder, out, kind in (("table", "p.csv", OUTPUT_TAKEN), ("p.csv", "q.csv", OUTPUT_UNWRITABLE)):
        with pytest.raises(InputError) as refusal:
            explain.claim(Path(folder), Path(out))
        assert [problem.kind for problem in refusal.value.details] == [kind]
    with pytest.raises(InputError, match="choose another --out"):
        explain.claim(Path("why"), Path("why/explanations.csv"))


def test_the_critical_slice_is_found_by_its_height_even_when_tilted():
    image, mask = lesion(0)
    masks = {"mask": sitk.GetArrayFromImage(mask) > 0}
    assert choose_slice(image, masks, {}) == (7, "largest outline")
    assert choose_slice(image, masks, {"deciding_slice": 2}) == (2, "deciding slice")
    assert choose_slice(image, masks, {"critical_slice_z_mm": 5 + 3 * 9}) == (9, "critical slice")
    image.SetDirection(sitk.VersorTransform((1, 0, 0), 0.4).GetMatrix())
    height = image.TransformIndexToPhysicalPoint((14, 14, 5))[2]
    assert choose_slice(image, masks, {"critical_slice_z_mm": height}) == (5, "critical slice")


def test_the_picture_shows_the_slice_that_dual_stream_mil_means_with_the_given_outline(tmp_path):
    image, mask = lesion(0)
    settings = {"max_slices": 16, "margin_mm": 2, "size": 8, "ct_window": (-100, 250)}
    heights = tumour_slices(SimpleNamespace(images={"ct": image}, masks={"ct": mask}), settings)["z_mm"]
    masks = {"mask": sitk.GetArrayFromImage(mask) > 0}
    explanation = {"critical_slice_z_mm": float(heights[1])}
    second_outlined = np.flatnonzero(sitk.GetArrayFromImage(mask).any(axis=(1, 2)))[1]
    assert choose_slice(image, masks, explanation)[0] == second_outlined
    save_explanation(image, masks, explanation, "$a", True, Path("picture.png"))
    with Image.open("picture.png") as picture:
        assert (np.asarray(picture.convert("RGB")) == (0xF0, 0xE4, 0x42)).all(axis=2).sum() > 100
