"""The real client against a loopback hub."""

import json
from pathlib import Path

import pytest
import SimpleITK as sitk

import harness
from harness.entries import entry_sources
from harness.files import digest
from tests.bundles.hub_server import Repo
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_cohort, image_cohort, image_rows, read_rows, train, write_entry


def publish(hub, entry, repo="lab/model"):
    """Commits an entry's shipped bundle, as a colleague would from another machine."""
    folder = next(f.folder for f in entry_sources() if f.name == entry) / "weights"
    files = {name: (folder / name).read_bytes() for name in ("weights.safetensors", "config.json", "README.md")}
    return hub.repos.setdefault(repo, Repo(private=True)).commit("main", files)


def stopped(done):
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (2, "", False), done.stderr
    return done.stderr


@pytest.fixture
def old(hub):
    """The commit in the cache. The hub has a newer one."""
    commit = publish(hub, "tumour_size")
    assert commit in cli("pull", "hf://lab/model", env=hub.env).stderr
    publish(hub, "clinical_logistic")
    return commit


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
    assert train("undeclared", clinical_cohort("."), Path("bundle")).config.holds_patient_rows


def test_a_bundle_from_before_rare_text_was_withheld_needs_consent(hub):
    values = train("clinical_logistic", clinical_cohort("."), "bundle").config.model_dump(mode="json")
    values["inputs"]["categories"] = {"cause": ["ring daughter"]}
    del values["inputs"]["rare_share"]
    Path("bundle/config.json").write_text(json.dumps(values | {"config_checksum": digest(values)}))
    refused = cli("push", "bundle", "lab/old", env=hub.env)
    assert (refused.returncode, "kept rare text" in refused.stderr, hub.requests) == (2, True, [])


@pytest.mark.thorough
def test_guessable_fingerprints_stay_at_home_and_evaluate_says_so(hub):
    write_entry("zoo/mean")
    rows = train("mean", clinical_cohort("."), Path("bundle")).config.cases.rows
    assert cli("push", "bundle", "lab/mean", env=hub.env).returncode == 0
    assert len(rows) == 24 and rows[0].encode() not in hub.repos["lab/mean"].files["config.json"]
    done = cli("evaluate", "hf://lab/mean", "--benchmark", "benchmark.toml", "--out", "evaluation", env=hub.env)
    assert (done.returncode, "cannot check" in done.stderr) == (2, True)
    done = cli(*done.args[3:], "--allow-equal-rows", env=hub.env)
    assert "was not checked" in done.stdout


@pytest.mark.thorough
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


@pytest.mark.thorough
def test_a_failing_hub_never_means_an_older_model(hub, old):
    causes = {status: f"error {status}" for status in (401, 403, 404, 429, 503)} | {
        "silence": "timed out",
        "hang up": "disconnected",
        b"<html>Log in to the hospital's network</html>": "failed",
        b'{"id": "lab/model"}': "does not name the commit",
    }
    for hub.fault, cause in causes.items():
        said = stopped(cli("pull", "hf://lab/model", env=hub.env | {"HF_HUB_ETAG_TIMEOUT": "2"}, timeout=60))
        assert cause in said and hub.url in said and f"ask for hf://lab/model@{old}" in said
    hub.shutdown()
    hub.socket.close()
    assert "ConnectError" in stopped(cli("pull", "hf://lab/model", env=hub.env))


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_failing_hub_gives_no_results(hub, old, command):
    hub.fault = 503
    done = cli(command, "hf://lab/model", "--benchmark", clinical_cohort("."), "--out", "result", env=hub.env)
    assert "error 503" in stopped(done)
    assert not Path("result").exists()


def test_only_a_full_commit_or_offline_mode_uses_the_cache_without_the_hub(hub, old):
    hub.repos["lab/model"].branches["v1"] = old
    assert cli("pull", "hf://lab/model@v1", env=hub.env).returncode == 0
    hub.fault = 503
    for revision in ("v1", old[:8], hub.repos["lab/model"].branches["main"]):
        assert "error 503" in stopped(cli("pull", f"hf://lab/model@{revision}", env=hub.env))
    hub.requests.clear()
    for revision, offline in ((f"@{old}", "0"), ("", "1"), ("@v1", "1")):
        done = cli("pull", f"hf://lab/model{revision}", env=hub.env | {"HF_HUB_OFFLINE": offline})
        assert (done.returncode, f"hf://lab/model@{old} from the local cache" in done.stderr) == (0, True)
    assert not [path for _, path in hub.requests if "lab/model" in path]


def test_a_broken_download_stops_and_the_next_one_completes_it(hub, old):
    new, offline = hub.repos["lab/model"].branches["main"], hub.env | {"HF_HUB_OFFLINE": "1"}
    hub.fault, hub.fault_at = 403, "config.json"
    assert "error 403" in stopped(cli("pull", "hf://lab/model", env=hub.env))
    assert "not in the local cache" in stopped(cli("pull", f"hf://lab/model@{new}", env=offline))
    hub.fault = None
    for env in (hub.env, offline):
        said = cli("pull", "hf://lab/model", env=env).stderr
        assert new in said and "clinical_logistic" in said


def test_a_bundle_needs_its_weights_but_no_card(hub):
    publish(hub, "tumour_size")
    del hub.repos["lab/model"].files["README.md"]
    assert cli("pull", "hf://lab/model", env=hub.env).returncode == 0
    hub.repos["lab/empty"] = Repo(private=True)
    assert "not a weight bundle" in stopped(cli("pull", "hf://lab/empty", env=hub.env))


def test_push_names_the_host_before_it_uploads(hub):
    hub.fault = 503
    said = stopped(cli("push", "zoo/tumour_size", "lab/model", env=hub.env))
    assert said.startswith(f"The upload goes to lab/model on {hub.url}.")
    assert "offline mode" in stopped(cli("push", "zoo/tumour_size", "lab/model", env=hub.env | {"HF_HUB_OFFLINE": "1"}))


def test_secrets_in_the_endpoint_are_never_shown(hub):
    def said(endpoint):
        done = cli("push", "zoo/tumour_size", "lab/model", env=hub.env | {"HF_ENDPOINT": endpoint})
        assert "secret" not in done.stdout + done.stderr
        return done.stderr

    with_password = hub.url.replace("//", "//secret-name:secret@word-secret@")
    assert hub.url in said(with_password)
    assert hub.url in said(f"{hub.url}/secret-token")
    # Read as it stands, this has the host 127.0.0.1 and the port "secret".
    assert "HF_ENDPOINT must be" in said(hub.url.replace("//", "//127.0.0.1:secret/secret@"))
    hub.fault = 400
    assert "error 400" in said(with_password)


def test_a_password_is_not_shown_when_the_client_tries_again(hub):
    publish(hub, "tumour_size")
    hub.fault, hub.fault_at, hub.faults_left = 503, "/resolve/", 2
    done = cli("pull", "hf://lab/model", env=hub.env | {"HF_ENDPOINT": hub.url.replace("//", "//me:secret@")})
    assert hub.url in done.stderr and "secret" not in done.stdout + done.stderr


def test_public_does_not_open_a_private_repository(hub):
    publish(hub, "clinical_logistic")
    before = repr(hub.repos["lab/model"])
    said = stopped(cli("push", "zoo/tumour_size", "lab/model@new", "--public", env=hub.env))
    assert "is private" in said and "earlier versions" in said and "Settings" in said
    assert (repr(hub.repos["lab/model"]), hub.large) == (before, {})
    assert cli("push", "zoo/tumour_size", "lab/new", "--public", env=hub.env).returncode == 0
    assert not hub.repos["lab/new"].private


@pytest.mark.parametrize(("gate", "who"), [("auto", "anyone who accepts"), ("manual", "its owner approves")])
def test_push_says_who_can_read_a_gated_repository(hub, gate, who):
    repo = hub.repos["lab/model"] = Repo(private=False, gated=gate)
    said = stopped(cli("push", "zoo/tumour_size", "lab/model", env=hub.env))
    assert who in said and "--public" in said and (repo.files, hub.large) == ({}, {})
    done = cli("push", "zoo/tumour_size", "lab/model", "--public", env=hub.env)
    assert (done.returncode, who in done.stderr, len(repo.files)) == (0, True, 3)


def test_a_closed_gate_is_not_called_a_missing_repository(hub, old):
    repo = hub.repos["lab/model"]
    repo.private, repo.gated, repo.granted = False, "manual", False
    for token, *command in (
        ("hf_test", "pull", "hf://lab/model"),
        ("", "pull", "hf://lab/model"),
        ("hf_test", "push", "zoo/tumour_size", "lab/model", "--public"),
    ):
        said = stopped(cli(*command, env=hub.env | {"HF_TOKEN": token}))
        assert "is gated, and you do not have access" in said and "no such repository" not in said


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(source.name, marks=pytest.mark.thorough if source.name == "tumour_size" else pytest.mark.slow)
        for source in entry_sources()
    ],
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
