import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from sklearn.metrics import roc_auc_score

import harness
from harness.bundles.bundle import DAMAGED_BUNDLE, NEWER_BUNDLE, NOT_A_BUNDLE
from harness.bundles.config import CONSTANT_MODEL_NOTE, ModelInputs
from harness.bundles.saved_model import ENTRY_NOT_FOUND, OTHER_CODE, SavedModel
from harness.bundles.suitability import EMPTY_MODEL_COLUMN, MODEL_INPUT_LACKING, SYNTHETIC_WEIGHTS, UNKNOWN_CATEGORY
from harness.cohort.checks.identifiers import identifying_columns
from harness.cohort.columns.decimal_marks import NOT_A_NUMBER
from harness.cohort.load import load_cohort
from harness.commands.model_inputs import IDENTIFIER_AS_INPUT
from harness.commands.predict import predict
from harness.commands.request import OTHER_WEIGHTS
from harness.entries import BUILT_IN
from harness.pipeline.saved_models.overlap import TRAINING_ROW, TRAINING_SCAN, fingerprint_cases
from harness.results.output import OUTPUT_IS_INPUT, OUTPUT_TAKEN
from tests.cohort.support import load_checked
from tests.helpers import (
    MEAN_DIFFERENCE,
    cli,
    clinical_cohort,
    clinical_rows,
    evaluate,
    image_cohort,
    image_rows,
    read_benchmark,
    read_rows,
    refused,
    request,
    train,
    volume,
    write_benchmark,
    write_entry,
)

MEAN_INTENSITY = f"""
import SimpleITK as sitk
def prepare(case, context):
    return {{name: float(sitk.GetArrayFromImage(image).mean()) for name, image in case.images.items()}}
{MEAN_DIFFERENCE}"""
KEEPS_VALUES = (
    "def fit(t, c):\n return {}\ndef predictor(w, c):\n return lambda s: s['afp'] / 100 + 0.5 * s.get('stage=0', 0)"
)


def predicted(benchmark, bundle="bundle", **options):
    predict(request(benchmark, bundle, **options), Path("out.csv"))
    return {row["patient"]: float(row["probability"]) for row in read_rows("out.csv")}


@pytest.fixture
def bundle():
    write_entry("zoo/mean")
    return train("mean", clinical_cohort("old"), Path("bundle"))


def test_external_sites_equal_train_then_evaluate_and_stay_out_of_the_folds(tmp_path):
    rows = [{**row, "site": "A" if i < 16 else "b"} for i, row in enumerate(clinical_rows(30))]
    benchmark = clinical_cohort("old", rows, 'folds = 2\nsite = "site"\nexternal_sites = ["B"]')
    results = harness.run(write_entry("zoo/mean"), benchmark=benchmark)
    assert (results["patients"], results["external"]["patients"]) == (16, 14)
    assert len(read_rows("runs/test/folds.csv")) == len(read_rows("runs/test/predictions.csv")) == 16
    assert "External validation: 14 patients" in Path("leaderboard.md").read_text()

    config = train("mean", benchmark, Path("bundle")).config
    assert (config.training.patients, config.cross_validation.auc) == (16, results["entries"][0]["auc"])
    assert f"{config.cross_validation.auc:.3f}" in Path("bundle/README.md").read_text()
    for path in Path("bundle").iterdir():
        assert b"case-" not in path.read_bytes() and str(tmp_path).encode() not in path.read_bytes()

    (row,) = evaluate(request(clinical_cohort("new", rows[16:])), Path("evaluation")).entries
    inside = read_rows("runs/test/external_predictions.csv")
    outside = read_rows("evaluation/predictions.csv")
    assert [r["probability"] for r in inside] == [r["probability"] for r in outside]
    expected = roc_auc_score([int(r["label"]) for r in outside], [float(r["probability"]) for r in outside])
    assert row.auc == results["external"]["entries"][0]["auc"] == pytest.approx(expected)
    assert row.ci_low < row.auc < row.ci_high


@pytest.mark.parametrize("change", ["[settings]\nk = 2", 'optional = ["mask"]'])
def test_the_card_takes_no_results_from_another_manifest(change):
    harness.run(write_entry("zoo/mean"), benchmark=clinical_cohort("old"))
    write_entry("zoo/mean", manifest=f'needs = ["clinical"]\n{change}')
    assert train("mean", "old/benchmark.toml", Path("bundle")).config.cross_validation is None


def test_columns_are_matched_by_name_and_read_as_in_training():
    write_entry("zoo/values", KEEPS_VALUES)
    rows = [{**row, "stage": "0ABB"[i % 4]} for i, row in enumerate(clinical_rows())]
    train("values", write_benchmark("old", rows, 'clinical = ["afp", "stage"]'), Path("bundle"))

    def alone(**cells):
        return write_benchmark("new", [{"id": "x", **cells}], f"clinical = {list(cells)}")

    assert predicted(alone(STAGE="0", other="1", AFP="7")) == {"x": pytest.approx(0.57)}
    with refused(MODEL_INPUT_LACKING, match="`clinical`: stage"):
        predicted(alone(afp="7"))
    with refused(NOT_A_NUMBER, match="'high'", row=2, column="afp"):
        predicted(alone(afp="high", stage="A"))
    with refused(UNKNOWN_CATEGORY, match="'early'", row=2, column="stage"):
        predicted(alone(afp="7", stage="early"))


def test_feature_columns_are_matched_by_name():
    write_entry("zoo/mean", manifest='needs = ["radiomics"]')
    rows = clinical_rows()
    train("mean", write_benchmark("old", rows, 'features = ["a*"]'), Path("bundle"))
    other = [{"AFP": row["afp"], "Aa": 5, "Age": row["age"], "id": row["id"]} for row in rows]
    assert predicted(write_benchmark("new", other, 'features = ["*"]')) == predicted("old/benchmark.toml")
    with refused(MODEL_INPUT_LACKING, match="1 feature column", column="age"):
        predicted(write_benchmark("new", other, 'features = ["AFP"]'))


def test_evaluate_refuses_a_renamed_training_row(bundle):
    rows = clinical_rows(seed=5)
    rows[6] = {**clinical_rows()[2], "id": "someone-else"}
    with refused(TRAINING_ROW, row=8) as refusal:
        evaluate(request(clinical_cohort("new", rows)), Path("evaluation"))
    assert len(refusal.value.problems) == 1
    (row,) = evaluate(request("new/benchmark.toml"), Path("evaluation"), allow_equal_rows=True).entries
    assert row.notes == ["1 row equal to a training row, accepted by the user"]


def test_a_constant_model_has_no_threshold_and_no_class_and_says_so():
    write_entry("zoo/same", "def fit(t, c):\n return {}\ndef predictor(w, c):\n return lambda s: 0.6")
    config = train("same", clinical_cohort("old"), Path("bundle")).config
    assert (config.constant, config.threshold) == (True, None)
    assert CONSTANT_MODEL_NOTE in Path("bundle/README.md").read_text()
    predicted(new := clinical_cohort("new", clinical_rows(seed=5)))
    assert read_rows("out.csv")[0] == {"patient": "case-000", "probability": "0.6", "note": CONSTANT_MODEL_NOTE}
    (row,) = evaluate(request(new), Path("evaluation")).entries
    assert (row.threshold, row.sensitivity, row.notes) == (None, None, [CONSTANT_MODEL_NOTE])


def test_an_image_model_refuses_real_patients_training_scans_and_another_modality():
    write_entry("zoo/intensity", MEAN_INTENSITY, 'needs = ["images"]')
    train("intensity", image_cohort("old", keys="synthetic = true"), Path("bundle"))
    assert "Synthetic weights" in Path("bundle/README.md").read_text()
    rows = image_rows("new", patients=4, seed=1)
    with refused(SYNTHETIC_WEIGHTS):
        predicted(image_cohort("new", rows))
    done = cli("predict", "bundle", "--benchmark", "new/benchmark.toml", "--out", "out.csv", "--allow-synthetic")
    assert "synthetic weights" in done.stdout
    assert ["synthetic" in row["note"] for row in read_rows("out.csv")] == [True] * 4

    sitk.WriteImage(
        sitk.DICOMOrient(sitk.Cast(sitk.ReadImage("old/case-005_ct.nii.gz"), sitk.sitkFloat32), "RAI"), "new/copy.nrrd"
    )
    rows[1]["ct"] = "copy.nrrd"
    with refused(TRAINING_SCAN, row=3):
        evaluate(request(image_cohort("new", rows), allow_synthetic=True), Path("e"), allow_equal_rows=True)
    with refused(MODEL_INPUT_LACKING, match="ct_arterial"):
        predicted(write_benchmark("new", rows, "", '[images]\nmr_arterial = "ct"'), allow_synthetic=True)


def test_extraction_uses_the_bundles_settings_not_the_new_benchmarks():
    code = (
        "def fit(t, c):\n return {}\ndef predictor(w, c):\n return lambda s: s['ct_arterial_tumour_original_glcm_Idm']"
    )
    write_entry("zoo/texture", code, 'needs = ["radiomics"]')
    benchmark = image_cohort("old", image_rows("old", patients=4))
    train("texture", benchmark, Path("bundle"))
    at_quick = predicted(benchmark)
    benchmark.write_text(benchmark.read_text().replace("quick", "paper"))
    assert predicted(benchmark) == at_quick
    train("texture", benchmark, Path("bundle"))
    assert predicted(benchmark) != at_quick


@pytest.mark.parametrize(
    ("file", "change", "kind"),
    [
        ("weights.safetensors", lambda data: data[:-1] + b"x", DAMAGED_BUNDLE),
        ("config.json", lambda data: data[:100], DAMAGED_BUNDLE),
        ("config.json", lambda data: data.replace(b'"seed": 0', b'"seed": 1'), DAMAGED_BUNDLE),
        ("config.json", lambda data: data.replace(b'"format": 1', b'"format": 4'), NEWER_BUNDLE),
        ("config.json", lambda data: b'{"model_type": "bert"}', NOT_A_BUNDLE),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(file, change, kind):
    shutil.copytree(BUILT_IN / "tumour_size" / "weights", "bundle")
    Path("bundle", file).write_bytes(change(Path("bundle", file).read_bytes()))
    with refused(kind, file=Path("bundle", file)):
        SavedModel.open("bundle")


def test_code_never_comes_from_the_bundle_and_must_be_the_code_that_trained(bundle):
    shutil.move("zoo/mean", "bundle/mean")
    with refused(ENTRY_NOT_FOUND):
        SavedModel.open("bundle")
    assert SavedModel.open("bundle", Path("bundle/mean")).entry.name == "mean"
    write_entry("zoo/mean", MEAN_DIFFERENCE.replace("-(", "+("))
    with refused(OTHER_CODE):
        SavedModel.open("bundle")


def test_nothing_else_is_overwritten_and_no_identifier_is_stored(bundle):
    with refused(OUTPUT_TAKEN):
        train("clinical_logistic", "old/benchmark.toml", Path("bundle"))
    with refused(OUTPUT_IS_INPUT):
        predict(request("old/benchmark.toml"), Path("old/cohort.csv"))
    rows = [{**row, "name": f"person {row['id']}", "n": n} for row in clinical_rows() for n in range(3)]
    with refused(IDENTIFIER_AS_INPUT, column="name"):
        train("mean", write_benchmark("named", rows, 'lesion = "n"\nclinical = ["name"]'), Path("other"))


@pytest.mark.parametrize(
    ("title", "cell", "is_identifier"),
    [
        ("remark", lambda i: f"Zhang {i}" if i < 10 else "", True),
        ("remark", lambda i: f"Zhang {i}" if i < 3 else "", True),
        ("code", lambda i: 77000123 + 7 * i, True),
        ("code", lambda i: f"{(i * 7368787 + 40123) % 10**7:07d}", True),
        ("HBV DNA", lambda i: 3 + 2**i, False),
        ("T2信号", lambda i: 100 + i, False),
        ("Hospital no", lambda i: 100 + i, True),
        ("cause", lambda i: ("HBV", "HCV")[i % 2] if i else "Wilson", False),
        ("platelets", lambda i: 150000 + 1000 * i, False),
        ("original_firstorder_Energy", lambda i: 77000123 + i, False),
        ("years", lambda i: 40 + i, False),
    ],
)
def test_names_and_serial_numbers_are_told_from_measurements(title, cell, is_identifier):
    rows = [{**row, title: cell(i)} for i, row in enumerate(clinical_rows())]
    cohort, _ = load_cohort(read_benchmark(write_benchmark(".", rows, f'clinical = ["afp", "{title}"]')), Path())
    assert list(identifying_columns(cohort.lesions, ["afp", title])) == ([title] if is_identifier else [])


def test_a_serial_number_among_the_features_is_not_stored():
    rows = [{**row, "mrn": 77000123 + i} for i, row in enumerate(clinical_rows())]
    write_entry("zoo/mean", manifest='needs = ["radiomics"]')
    with refused(IDENTIFIER_AS_INPUT, match="out of `features`", column="mrn"):
        train("mean", write_benchmark("old", rows, 'features = ["*"]'), Path("bundle"))
    with refused(IDENTIFIER_AS_INPUT, match="out of `size`", column="mrn"):
        train("tumour_size", write_benchmark("old", rows, 'size = "mrn"'), Path("bundle"))


@pytest.mark.thorough
@pytest.mark.parametrize(("entry", "key"), [("clinical_logistic", "clinical"), ("radiomics_logistic", "features")])
def test_an_emptied_column_is_refused_and_empty_cells_are_counted(entry, key):
    def cohort(folder, seed, emptied):
        rows = [{**row, "unused": ""} for row in clinical_rows(seed=seed)]
        for row in rows[:emptied]:
            row["afp"] = ""
        return write_benchmark(folder, rows, f'{key} = ["age", "afp", "unused"]')

    train(entry, cohort("old", 0, 0), Path("bundle"))
    with refused(EMPTY_MODEL_COLUMN, match="in afp, which", column="afp"):
        predicted(cohort("new", 1, 24))
    predicted(cohort("new", 1, 3))
    assert [row["note"].endswith(": afp") for row in read_rows("out.csv")] == [True] * 3 + [False] * 21
    evaluate(request("new/benchmark.toml"), Path("evaluation"))
    assert "never met: afp (3 patients)." in Path("evaluation/evaluation.md").read_text()


def test_an_evaluation_replaces_only_one_of_the_same_weights(bundle):
    new = clinical_cohort("new", clinical_rows(seed=1))
    first = evaluate(request(new), Path("evaluation"))
    assert evaluate(request(new), Path("evaluation")) == first
    train("mean", clinical_cohort("old", clinical_rows(seed=2)), Path("bundle"))
    with refused(OUTPUT_TAKEN):
        evaluate(request(new), Path("evaluation"))


def test_an_evaluation_does_not_replace_another_entrys_with_equal_weights(bundle):
    write_entry("zoo/flipped", MEAN_DIFFERENCE.replace("-(", "+("))
    flipped = train("flipped", "old/benchmark.toml", Path("flipped"))
    assert flipped.config.checksums == bundle.config.checksums
    new = clinical_cohort("new", clinical_rows(seed=1))
    evaluate(request(new), Path("evaluation"))
    with refused(OUTPUT_TAKEN):
        evaluate(request(new, "flipped"), Path("evaluation"))


def test_an_entrys_scripts_train_and_evaluate():
    write_entry("mine")
    for script in ("train.py", "eval.py"):
        shutil.copy(BUILT_IN / "tumour_size" / script, "mine")
    old = clinical_cohort("old")
    new = clinical_cohort("new", clinical_rows(seed=1))
    subprocess.run([sys.executable, "mine/train.py", "--benchmark", old, "--out", "mine/weights"], check=True)
    subprocess.run([sys.executable, "mine/eval.py", "--benchmark", new, "--out", "evaluation"], check=True)
    assert json.loads(Path("evaluation/results.json").read_text())["entries"][0]["auc"] > 0.6


def test_another_pretrained_file_than_in_training_is_refused(monkeypatch):
    monkeypatch.setattr("harness.pipeline.planning.pretrained.download", lambda item: Path(item.repo))
    Path("first").write_text("1")
    Path("second").write_text("2")
    write_entry("zoo/mean", manifest='needs = ["clinical"]\n[pretrained.encoder]\nrepo = "first"')
    train("mean", clinical_cohort("old"), Path("bundle"))
    write_entry("zoo/mean", manifest='needs = ["clinical"]\n[pretrained.encoder]\nrepo = "second"')
    with refused(OTHER_WEIGHTS, match="pretrained/encoder"):
        predicted("old/benchmark.toml")


def test_a_scans_fingerprint_is_part_of_the_stored_format(tmp_path):
    """Bundles already made recognise their training scans by it."""
    sitk.WriteImage(volume(np.arange(24, dtype=np.int16).reshape(2, 3, 4)), "scan.mha")
    benchmark = write_benchmark(tmp_path, [{"id": "x", "ct": "scan.mha"}], tables='[images]\nct = "ct"')
    staged = load_checked(benchmark, "predict")
    inputs = ModelInputs.model_construct(images=["ct"])
    assert fingerprint_cases(staged, staged.cohort.lesions, inputs, "salt").scans == ["25bd14c6461f3fd2"]
