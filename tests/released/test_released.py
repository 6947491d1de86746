"""What users stored with a release opens whole, and gives the same numbers.

Each folder here was written by the commit that it is named after, on synthetic patients. None is ever edited.
"""

import json
import shutil
from pathlib import Path

import pytest

import harness
from tests.helpers import cli, read_rows
from tests.released.scans import write_scans

RELEASE = Path(__file__).with_name("7f3a067")


@pytest.fixture(autouse=True)
def stored(own_folder):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    write_scans(".")


def first_repeat(path):
    return [row for row in read_rows(path) if row.pop("repeat", "0") == "0"]


def probabilities(path, entry=None):
    return {row["patient"]: float(row["probability"]) for row in first_repeat(path) if row.get("entry") == entry}


def aucs(results):
    return {row["name"]: row["auc"] for row in results["entries"]}


@pytest.mark.parametrize("name", sorted(path.name for path in (RELEASE / "bundles").iterdir()))
def test_a_bundle_predicts_as_it_did(name):
    benchmark = f"new-{name.partition('-')[0]}.toml"
    done = cli("predict", f"bundles/{name}", "--benchmark", benchmark, "--out", "new.csv", "--jobs", 1)
    assert done.returncode == 0, done.stderr
    assert probabilities("new.csv") == pytest.approx(probabilities(f"answers/{name}.csv"), abs=1e-6)


@pytest.mark.parametrize("cohort", ["images", "table"])
def test_a_bundle_still_knows_its_training_patients(cohort):
    done = cli("evaluate", f"bundles/{cohort}-radiomics_logistic", "--benchmark", f"{cohort}.toml", "--out", "e")
    assert done.stderr.count("the model was trained on") == {"images": 12, "table": 24}[cohort]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("cohort", "entry", "was"),
    [
        ("images", "radiomics_logistic", "radiomics_logistic"),
        ("images", "clinical_logistic:with_size", "clinical_logistic"),
        ("table", "own_method", "own_method"),
        ("table", "clinical_logistic", "clinical_logistic"),
    ],
)
def test_a_run_into_a_stored_folder_keeps_its_rows(cohort, entry, was):
    folder = Path(f"run-{cohort}")
    before = json.loads((folder / "results.json").read_text())
    after = harness.run(entry, benchmark=f"{cohort}.toml", out=folder, jobs=1, repeats=2, report=entry != was)
    rows = {row["name"]: row for row in after["entries"] if row["status"] == "ok"}
    assert aucs(after) == pytest.approx(aucs(before) | {entry: rows[entry]["auc"]})
    assert rows[entry]["repeat_aucs"][0] == pytest.approx(aucs(before)[was])
    for old in (row for row in before["entries"] if row["status"] == "ok" and row["name"] != entry):
        new = rows[old["name"]]
        assert (new["repeats"], new["ci_low"], new["at_half"]["f1"]) == pytest.approx((1, old["ci_low"], old["f1"]))
    if before["external"]:
        assert aucs(after["external"]) == pytest.approx(aucs(before["external"]))
    # That release kept no digests, so its files cannot be told from edited ones, and are all kept.
    (earlier,) = (folder / "earlier").iterdir()
    assert json.loads((earlier / "results.json").read_text()) == before
    assert (folder / "report.html").exists() == (entry != was)
    assert first_repeat(folder / "folds.csv") == read_rows(RELEASE / folder / "folds.csv")
    expected = probabilities(RELEASE / folder / "predictions.csv", was)
    assert probabilities(folder / "predictions.csv", entry) == pytest.approx(expected, abs=1e-6)
    assert [row["name"] for row in after["entries"] if not row["stale"]] == [entry]
