"""An entry on its way from its author to a colleague."""

import json
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

import harness
from harness.bundles.bundle import DAMAGED_BUNDLE
from harness.bundles.saved_model import SavedModel
from harness.entries.requirements import LIBRARY_NOT_INSTALLED
from harness.files import digest
from tests.bundles.conftest import hub  # noqa: F401
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_cohort, clinical_rows, read_rows, refused, write_entry

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("numpy>=2  # there\nabsent-library==1.0", r"absent-library==1.0 .not installed.; run `.* install .*-r .*mine"),
        ("numpy<1 \\\n  --hash=sha256:00", r"numpy<1 .installed: 2"),
    ],
)
def test_a_local_run_stops_with_the_command_that_installs_an_entrys_libraries(lines, message, tmp_path):
    (write_entry("mine") / "requirements.txt").write_text(lines)
    with refused(LIBRARY_NOT_INSTALLED, match=message):
        harness.run("mine", benchmark=clinical_cohort(tmp_path))
    Path("mine/requirements.txt").write_text("--no-index\n./own.whl\nNumPy>=2\nabsent-library; python_version < '3'")
    assert harness.run("mine", benchmark=clinical_cohort(tmp_path))["entries"][0]["status"] == "ok"


@pytest.fixture
def bundle(tmp_path):
    """Its code leaves a mark when it is imported. Its author's folder is gone."""
    write_entry("mine", f"open({str(tmp_path / 'ran')!r}, 'w')\nfrom .parts.model import *")
    Path("mine/parts").mkdir()
    Path("mine/parts/model.py").write_text(MEAN_DIFFERENCE)
    done = cli(
        "train", "mine", "--with-code", "--threshold", 0.5, "--benchmark", clinical_cohort(tmp_path), "--out", "b"
    )
    assert done.returncode == 0, done.stderr
    shutil.move("mine", "away")
    Path("ran").unlink()
    return Path("b")


def test_a_bundles_code_runs_only_when_it_is_trusted_and_whole(bundle):
    done = cli("predict", bundle, "cohort.csv")
    assert done.returncode == 2 and not Path("ran").exists()
    assert "Read it first: method.py, parts/model.py, entry.toml in b/entry-code" in done.stderr
    done = cli("predict", bundle, "cohort.csv", "--trust-code")
    assert "no container engine here" in done.stderr and len(read_rows("cohort-predictions.csv")) == 24

    (bundle / "entry-code/numpy.py").write_text("")
    with refused(DAMAGED_BUNDLE, file=bundle / "entry-code"):
        SavedModel.open("b", trust_code=True)
    (bundle / "entry-code/method.py").write_text("")
    with refused(DAMAGED_BUNDLE, file=bundle / "entry-code/method.py"):
        SavedModel.open("b", trust_code=True)
    config = json.loads((bundle / "config.json").read_text()) | {"code": ["entry-code/../../cohort.py"]}
    del config["config_checksum"]
    (bundle / "config.json").write_text(json.dumps(config | {"config_checksum": digest(config)}))
    with refused(DAMAGED_BUNDLE, match=r"code\.0", file=bundle / "config.json"):
        SavedModel.open("b")


def test_no_table_travels_with_the_code_and_no_code_stays_in_a_later_bundle(bundle):
    shutil.move("away", "mine")
    shutil.copy("cohort.csv", "mine")
    again = ("train", "mine", "--threshold", 0.5, "--benchmark", "benchmark.toml", "--out", bundle)
    assert "move cohort.csv out of" in cli(*again, "--with-code").stderr
    assert cli(*again).returncode == 0
    assert not list(bundle.glob("entry-code/**/*.py")) and list(bundle.glob("earlier/*/entry-code/method.py"))


def test_list_says_where_an_entry_came_from_and_imports_none(tmp_path, monkeypatch):
    (write_entry("site/lab/their_code") / "__init__.py").write_text("raise SystemExit")
    Path("site/lab/__init__.py").write_text("raise SystemExit")
    (info := Path("site/lab-1.2.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text("[mvi_zoo.entries]\ntheirs = lab.their_code\nbroken = nowhere\n")
    write_entry("zoo/mine")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    done = cli("list")
    for name, origin in (("theirs", "the package lab 1.2"), ("mine", "under ./zoo")):
        assert f"{name}: A test entry\n    from: {origin}\n" in done.stdout
    assert "from: built in" in done.stdout and "'broken' of the package lab 1.2 is left out" in done.stderr


@pytest.mark.thorough
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_whole_way_from_an_author_to_a_colleague(route, hub, tmp_path):  # noqa: F811
    """Each has a new environment with mvi-zoo from a wheel. They borrow only its libraries from this one."""

    def call(*command, cwd=".", fails=False):
        environment = hub.env | {"HF_HOME": str(Path(cwd, "hf").absolute())}
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=environment)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    pip = (sys.executable, "-m", "pip")
    call(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)

    def person(name, seed):
        venv.create(f"{name}/env")
        python = tmp_path / name / "env/bin/python"
        call(*pip, "--python", python, "install", "--no-deps", *Path("dist").glob("*.whl"))
        (next(Path(name).glob("env/lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
        clinical_cohort(name, clinical_rows(30, seed))
        return python, lambda *words, **more: call(python, "-m", "harness", *words, cwd=name, **more)

    authors_python, author = person("author", 1)
    colleagues_python, colleague = person("colleague", 2)
    author("new", "my_method", "--package")
    project = tmp_path / "author/my_method"
    manifest = project / "mvi_zoo_my_method/entry.toml"
    manifest.write_text(manifest.read_text().replace('["radiomics"]', '["clinical"]').replace("200", "10"))
    assert "1 passed" in call(authors_python, "-m", "pytest", "-q", cwd=project)
    if route == "wheel":
        call(*pip, "wheel", "--no-deps", "--wheel-dir", "entry", project)
        (package,) = Path("entry").glob("*.whl")
    else:
        for words in (["init"], ["add", "."], ["-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "-mx"]):
            call("git", *words, cwd=project)
        package = f"git+{project.as_uri()}"
    call(*pip, "--python", authors_python, "install", package)
    author("train", "my_method", "--with-code", "--benchmark", "benchmark.toml", "--out", "weights")
    author("push", "weights", "lab/mine")
    author("predict", "weights", "../colleague/cohort.csv", "--out", "expected.csv")

    colleague("pull", "hf://lab/mine", "--out", "copy")
    assert "Read it first" in colleague("predict", "hf://lab/mine", "cohort.csv", fails=True)
    colleague("predict", "hf://lab/mine", "cohort.csv", "--trust-code", "--out", "trusted.csv")
    colleague(
        "evaluate", "copy", "--trust-code", "--benchmark", "benchmark.toml", "--out", "validation", "--allow-equal-rows"
    )
    (row,) = json.loads(Path("colleague/validation/results.json").read_text())["entries"]
    expected = [float(line["probability"]) for line in read_rows("author/expected.csv")]
    assert row["auc"] == pytest.approx(roc_auc_score([0, 1] * 15, expected))

    call(*pip, "--python", colleagues_python, "install", package)
    origin = "from: the package mvi_zoo_my_method 0.1.0"
    if route == "git":
        origin += f", from {project.as_uri()} at commit"
    assert origin in colleague("list")
    colleague("predict", "hf://lab/mine", "cohort.csv", "--out", "installed.csv")
    colleague("evaluate", "hf://lab/mine", "--benchmark", "benchmark.toml", "--out", "validation", "--allow-equal-rows")
    assert (
        read_rows("colleague/trusted.csv") == read_rows("colleague/installed.csv") == read_rows("author/expected.csv")
    )
