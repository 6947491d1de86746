"""The real client against a loopback hub."""

from pathlib import Path

import pytest
import SimpleITK as sitk

import harness
from harness.entries import entry_folders
from harness.execution.placement import Placement
from harness.pipeline.train import train
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_cohort, image_cohort, image_rows, read_rows, write_entry
from tests.weights.hub_server import Repo


def test_a_push_is_private_and_a_public_repository_needs_consent(hub):
    assert cli("push", "zoo/tumour_size", "lab/new", env=hub.env).returncode == 0
    assert hub.repos["lab/new"].private
    assert sorted(hub.repos["lab/new"].files) == ["README.md", "config.json", "weights.safetensors"]
    hub.repos["lab/open"] = Repo(private=False)
    refused = cli("push", "zoo/tumour_size", "lab/open", env=hub.env)
    assert (refused.returncode, "--public" in refused.stderr, hub.repos["lab/open"].files) == (2, True, {})
    assert cli("push", "zoo/tumour_size", "lab/open", "--public", env=hub.env).returncode == 0
    assert b"Synthetic weights" in hub.repos["lab/open"].files["README.md"]


def test_patient_rows_do_not_leave_without_consent(hub):
    refused = cli("push", "zoo/lasso_spectral_rf", "lab/rows", env=hub.env)
    assert (refused.returncode, "--allow-patient-rows" in refused.stderr, hub.requests) == (2, True, [])
    code = MEAN_DIFFERENCE.replace('{"direction"', '{"rows": x, "direction"')
    write_entry("zoo/undeclared", code)
    assert train("undeclared", clinical_cohort("."), Path("bundle"), Placement("local")).config.holds_patient_rows


def test_guessable_fingerprints_stay_at_home_and_evaluate_says_so(hub):
    write_entry("zoo/mean")
    rows = train("mean", clinical_cohort("."), Path("bundle"), Placement("local")).config.cases.rows
    assert cli("push", "bundle", "lab/mean", env=hub.env).returncode == 0
    assert len(rows) == 24 and rows[0].encode() not in hub.repos["lab/mean"].files["config.json"]
    done = cli("evaluate", "hf://lab/mean", "--benchmark", "benchmark.toml", "--out", "evaluation", env=hub.env)
    assert (done.returncode, "cannot check" in done.stderr) == (2, True)
    done = cli(*done.args[3:], "--allow-equal-rows", env=hub.env)
    assert "was not checked" in done.stdout


def test_revisions_the_cache_and_offline_mode(hub):
    first = cli("push", "zoo/tumour_size", "lab/model", env=hub.env).stdout.strip()
    assert cli("push", "zoo/clinical_logistic", "hf://lab/model@clinical", env=hub.env).returncode == 0
    hub.repos["lab/model"].commit("main", {"method.py": b"raise SystemExit"})

    def pulled(address, **env):
        done = cli("pull", address, env=hub.env | env)
        assert "Traceback" not in done.stderr
        return done

    assert "tumour_size" in pulled(first).stderr
    assert "clinical_logistic" in pulled("hf://lab/model@clinical").stderr
    folder = Path(pulled("hf://lab/model").stdout.strip())
    assert folder.is_relative_to(hub.env["HF_HOME"]) and not (folder / "method.py").exists()
    assert "no such revision" in pulled("hf://lab/model@other").stderr
    assert "no such repository" in pulled("hf://lab/other").stderr
    hub.requests.clear()
    assert pulled("hf://lab/model", HF_HUB_OFFLINE="1").stdout.strip() == str(folder)
    assert "not in the local cache" in pulled("hf://lab/other", HF_HUB_OFFLINE="1").stderr
    assert hub.requests == []


@pytest.mark.parametrize(
    "name",
    [pytest.param(f.name, marks=() if f.name == "tumour_size" else pytest.mark.slow) for f in entry_folders()],
)
def test_train_push_pull_predict_equals_the_trained_model(hub, name):
    rows = [{**row, "site": "A" if i < 10 else "B"} for i, row in enumerate(image_rows(".", patients=12))]
    benchmark = image_cohort(".", rows, 'site = "site"\nexternal_sites = ["B"]')
    assert harness.run(name, benchmark=benchmark)["entries"][0]["status"] == "ok"
    trained = {row["patient"]: row["probability"] for row in read_rows("runs/test/external_predictions.csv")}
    assert cli("train", name, "--benchmark", benchmark, "--out", "bundle").returncode == 0
    assert cli("push", "bundle", "lab/model", "--allow-patient-rows", env=hub.env).returncode == 0
    assert cli("pull", "hf://lab/model", "--out", "pulled", env=hub.env).returncode == 0
    new = [{key: value for key, value in row.items() if key != "mvi"} for row in rows[10:]]
    if name == "mvi_mind":
        for row in new:
            sitk.WriteImage(sitk.ReadImage(row["mask"]) * 0, row["mask"])  # of no use, and never read
    done = cli("predict", "pulled", "--benchmark", image_cohort(".", new), "--out", "new.csv")
    assert done.returncode == 0, done.stderr
    assert {row["patient"]: row["probability"] for row in read_rows("new.csv")} == trained
