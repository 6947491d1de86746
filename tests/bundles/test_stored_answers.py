"""A bundle notices when a library changes its answers, and holds nothing of one patient for that or any other use."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import harness
from harness.bundles.bundle import CONFIG, OWN_CHECKSUM, config_text, load_bundle
from harness.bundles.titles import titles_of, with_stock_codes_only
from harness.cohort.load import load_cohort
from harness.commands.predict import predict
from harness.commands.train import train
from harness.contract.storage import load_values
from harness.errors import EntryFailed
from harness.execution.step import StepContext
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.saved_models.stored_answers import CHANGED_ANSWERS
from harness.steps.made_up_scans import MadeUpScans, made_up_scans
from tests.helpers import (
    LOCAL,
    clinical_cohort,
    clinical_rows,
    image_cohort,
    read_benchmark,
    read_rows,
    refused,
    request,
    write_benchmark,
    write_entry,
)
from zoo.common.pipelines import pipeline_predictor

RELEASED = Path(__file__).parents[1] / "released"
USES_A_LIBRARY = """
import sigmoids
def fit(train, context): return {}
def predictor(weights, context): return lambda sample: sigmoids.logistic(sample["afp"] - 9.5 + sample.get("sex=f", 0))
"""


def trained(entry, benchmark):
    return train(str(entry), BenchmarkFile.open(benchmark), Path("bundle"), LOCAL, threshold=0.5).config


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a version of a small library, for this process and its jobs."""

    def version(number, formula):
        folder = tmp_path / number / "site-packages"
        (folder / f"sigmoids-{number}.dist-info").mkdir(parents=True)
        (folder / f"sigmoids-{number}.dist-info/METADATA").write_text(f"Name: sigmoids\nVersion: {number}\n")
        (folder / "sigmoids.py").write_text(f"from math import exp\ndef logistic(x): return {formula}\n")
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return version


def test_a_library_that_changes_the_answers_stops_predict_and_is_named(install):
    install("1.0", "1 / (1 + exp(-x))")
    rows = [row | {"sex": "mf"[number % 3 == 0] if number else "Canary"} for number, row in enumerate(clinical_rows())]
    rows[1]["age"] = "haemolysed; call Mrs Canary"
    benchmark = write_benchmark(".", rows, f'clinical = ["age", "afp", "sex"]\nmissing = ["{rows[1]["age"]}"]')
    config = trained(write_entry("zoo/own", USES_A_LIBRARY), benchmark)
    made_up = config.made_up.columns
    logits = np.array(made_up["afp"]) - 9.5 + [sex == "f" for sex in made_up["sex"]]
    assert config.format == 3 and config.made_up.probabilities == pytest.approx(1 / (1 + np.exp(-logits)))
    assert not {*made_up["afp"], *made_up["age"]} & {row[name] for row in rows for name in ("afp", "age")}
    assert not any(b"canary" in path.read_bytes().lower() for path in Path("bundle").iterdir())

    install("1.1", "1 / (1 + exp(-x)) + 1e-6")
    predict(request(benchmark), Path("same.csv"))
    install("2.0", "1 / (1 + exp(-x)) * 0.999")
    with refused(CHANGED_ANSWERS, match=r'sigmoids 1.0 \(here: 2.0\); run `pip install "sigmoids==1.0"`'):
        predict(request(benchmark), Path("other.csv"))
    install("3.0", "renamed(x)")
    with pytest.raises(EntryFailed, match=r'NameError.* `pip install "sigmoids==1.0"`'):
        predict(request(benchmark), Path("other.csv"))
    assert not Path("other.csv").exists()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "answer",
    [
        "random.random()",
        "0.5 + random.random() / 20_000",
        "0.5 if w.setdefault('first', sample['afp']) == sample['afp'] else random.random()",
        "0.5 if sample['afp'] == round(sample['afp'], 2) else 1 / 0",
    ],
)
def test_a_model_whose_answers_cannot_be_checked_is_still_trained(answer, messages):
    code = f"import random\ndef fit(t, c): return {{}}\ndef predictor(w, c): return lambda sample: {answer}"
    assert trained(write_entry("zoo/own", code), clinical_cohort(".")).made_up is None
    assert "so the bundle cannot check" in " ".join(messages)


@pytest.mark.thorough
def test_made_up_radiomics_are_like_the_training_ones_so_that_the_answers_say_something():
    made_up = trained("radiomics_logistic", image_cohort(".")).made_up
    assert len(set(made_up.probabilities)) == 4 and all(0.001 < value < 0.999 for value in made_up.probabilities)


@pytest.mark.thorough
def test_made_up_patients_never_get_the_half_precision_of_a_newer_processor():
    code = """
    from zoo.common.device import half_precision
    def fit(train, context): return {}
    def predictor(weights, context): return lambda sample: 0.9 if half_precision(context.device) else 0.2
    """
    assert trained(write_entry("zoo/own", code), clinical_cohort(".")).made_up.probabilities == [0.2] * 4


def test_the_made_up_scans_are_part_of_the_stored_format(tmp_path):
    made_up_scans.function(MadeUpScans(lesions=2, images=2), StepContext(tmp_path, tmp_path, 1, print))
    voxels = b"".join(sitk.GetArrayFromImage(sitk.ReadImage(path)).tobytes() for path in sorted(tmp_path.glob("*.mha")))
    assert hashlib.sha256(voxels).hexdigest()[:12] == "bd0d0dbf7e73"


def test_only_shared_and_stock_codes_are_kept_from_missing():
    rows = [row | {"lesion": 1} for row in clinical_rows()]
    for row in rows[:5]:
        row["afp"] = "Clotted"
    rows[6]["age"] = 41234567
    rows += [rows[7] | {"lesion": number, "afp": "ask Dr Canary"} for number in range(2, 8)]
    codes = '{ "*" = ["clotted", "corrected since", "n.d."], "a*" = ["ask Dr Canary", 41234567, -99, 0] }'
    benchmark = write_benchmark(".", rows, f'lesion = "lesion"\nclinical = ["age", "afp"]\nmissing = {codes}')
    cohort, _ = load_cohort(read_benchmark(benchmark), Path())
    kept = titles_of(cohort, ["age", "afp"], with_images=False)["missing"]
    assert kept == {"*": ["clotted", "n.d."], "a*": ["-99", "0"]}
    assert with_stock_codes_only({"missing": cohort.benchmark.missing})["missing"] == kept | {"*": ["n.d."]}


@pytest.mark.parametrize("folder", ["7f3a067/bundles/table-own_method", "scikit-learn-1.8/bundles/sgd"])
def test_a_bundle_of_an_earlier_format_gains_no_key_when_it_is_uploaded(folder):
    written = json.loads(config_text(load_bundle(RELEASED / folder).config))
    stored = json.loads((RELEASED / folder / CONFIG).read_text(encoding="utf-8"))
    assert written | {OWN_CHECKSUM: None} == stored | {OWN_CHECKSUM: None}


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("model", ["gradient", "histogram", "sgd"])
def test_a_pipeline_saved_under_scikit_learn_1_8_gives_its_stored_answers(model):
    """Release 0.2.0 wrote these bundles and answers, with scikit-learn 1.8.0."""
    stored = RELEASED / "scikit-learn-1.8"
    predictor = pipeline_predictor(load_values(load_bundle(stored / "bundles" / model).weights))
    said = [predictor({"a": float(row["a"]), "b": float(row["b"])}) for row in read_rows(stored / "new.csv")]
    assert said == pytest.approx([float(row["probability"]) for row in read_rows(stored / f"answers/{model}.csv")])


@pytest.mark.thorough
def test_a_bundle_with_such_a_pipeline_predicts():
    shutil.copytree(RELEASED / "scikit-learn-1.8", ".", dirs_exist_ok=True)
    said = harness.load_model("bundles/histogram", backend="local").predict("new.csv").probability.tolist()
    assert said == pytest.approx([float(row["probability"]) for row in read_rows("answers/histogram.csv")])
