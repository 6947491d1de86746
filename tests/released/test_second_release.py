"""What release 0.2.0 stored opens whole. It still called itself 0.1.0.

The folder was written by that commit on synthetic patients; only the paths of the entries' folders were made relative.
"""

import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.bundles.saved_model import SavedModel
from harness.commands.predict import predict
from harness.commands.request import ScoringRequest
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.results.folder import StoredRun
from tests.helpers import LOCAL, evaluate, read_rows, request
from tests.released.scans import write_scans

RELEASE = Path(__file__).with_name("acf9ad9")


@pytest.fixture(autouse=True)
def stored(own_folder):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    write_scans(".")


def answers(path):
    return {
        row["patient"]: (pytest.approx(float(row["probability"]), abs=1e-6), row["class"]) for row in read_rows(path)
    }


def stored_results(folder):
    return json.loads((RELEASE / folder / "results.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", sorted(path.name for path in (RELEASE / "bundles").iterdir()))
def test_a_bundle_gives_its_stored_probabilities_and_classes(name):
    new_patients = BenchmarkFile.open(f"new-{name.partition('-')[0]}.toml")
    predict(ScoringRequest(SavedModel.open(f"bundles/{name}"), new_patients, LOCAL), Path("new.csv"))
    found = {row["patient"]: (float(row["probability"]), row["class"]) for row in read_rows("new.csv")}
    assert found == answers(f"answers/{name}.csv")


@pytest.mark.parametrize("folder", ["run-table", "run-images"])
def test_a_run_opens_with_its_fitted_rows_aucs_and_final_models(folder):
    run = StoredRun.read(Path(folder))
    before = {row["name"]: row["fold_aucs"] for row in stored_results(folder)["entries"]}
    assert {row.name: row.fold_aucs for row in run.rows} == before
    with_formula = {name for name, record in run.entries.items() if record.final_model}
    assert with_formula == {"combined_logistic", "lasso_logistic"} & before.keys()


def test_external_patients_keep_their_classes_when_another_entry_joins():
    before = stored_results("run-table")["external"]
    after = harness.run("clinical_logistic", benchmark="table.toml", out="run-table", backend="local", jobs=1)
    rows = {row["name"]: row for row in after["external"]["entries"]}
    for old in before["entries"]:
        assert {key: rows[old["name"]][key] for key in old} == old
    assert after["external"]["looks"] == before["looks"] + 1


def test_an_evaluation_is_repeated_with_the_same_figures():
    (before,) = (row for row in stored_results("evaluation")["entries"] if row["name"] == "combined_logistic")
    (after,) = evaluate(request("new-table.toml", "bundles/table-combined_logistic"), "evaluation").models
    assert (after.auc, after.threshold, after.confusion) == (before["auc"], before["threshold"], before["confusion"])
