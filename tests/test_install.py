"""The package as users install it, used from outside the checkout."""

import json
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.helpers import read_rows

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[1]


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_benchmark_new_and_predict(source, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MVI_ZOO_CACHE", str(tmp_path_factory.getbasetemp() / "installed-cache"))
    venv.create("env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/mvi-zoo"
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
    wanted = next(Path("dist").glob("*.whl")) if source == "wheel" else f"git+{CHECKOUT.as_uri()}"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wanted)
    # The libraries are borrowed. A plain path does not bring the checkout's editable install with it.
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])

    code = "import harness.execution.containers.recipe as r; print(r.__file__); print(r.FOLDER)"
    module, recipe = map(Path, call(python, "-c", code).splitlines())
    assert module.is_relative_to(packages) and recipe.is_relative_to(packages)
    assert (recipe / "Dockerfile").is_file()

    call(command, "new", "mine")
    assert call(python, "-m", "harness", "list").count("needs:") >= 11
    call(python, "-m", "harness", "run", "tumour_size", "mine")
    results = json.loads(Path("runs/phantom/results.json").read_text())
    assert (results["patients"], [row["status"] for row in results["entries"]]) == (100, ["ok", "ok"])
    call(command, "predict", "zoo/tumour_size", "--out", "p.csv")
    assert len(read_rows("p.csv")) == 100
