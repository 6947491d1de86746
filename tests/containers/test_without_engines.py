import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.execution.code import read_sources, within
from harness.execution.containers.inside import JOB_CODE
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.execution.options import RunOptions
from harness.execution.store import Store
from tests.containers.runs import arguments, rows
from tests.helpers import cli, clinical_cohort, write_entry


def test_auto_runs_locally_beside_an_engine_that_never_answers(tmp_path, monkeypatch):
    with socket.create_server("mute.sock", family=socket.AF_UNIX):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/mute.sock")
        done = cli(*arguments([write_entry("mean")], clinical_cohort("data"), "out"), timeout=300)
    assert "Local processes" in done.stderr
    assert "--backend docker builds one" in done.stderr
    assert rows("out")["mean"]["backend"] == "local"


def test_auto_does_not_import_the_sdks_where_there_is_no_engine():
    code = """if True:
        import sys, pathlib
        from harness.execution.workspace import RunOptions, Store, Workspace
        Workspace(Store.beside(pathlib.Path("out")), RunOptions()).describe()
        print({"docker", "submitit"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_chosen_engine_that_is_missing_stops_the_run():
    done = cli(*arguments([write_entry("mean")], clinical_cohort("data"), "out", "--backend", "docker"))
    assert done.returncode == 2
    assert "the Docker Engine is not running" in done.stderr
    assert "Docker:    the Docker Engine is not running" in cli("doctor").stdout


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (RunOptions(backend="podman"), "not 'podman'"),
        (RunOptions(gpus=1), "no use without --slurm"),
        (RunOptions(slurm=True, partition="a\n#SBATCH --x"), "not the name of a Slurm partition"),
        (RunOptions(slurm=True), "needs sbatch, squeue, scancel, srun on PATH"),
    ],
)
def test_a_bad_placement_is_refused(options, problem, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=problem):
        options.check(tmp_path)


def test_the_tag_follows_the_requirements_and_not_where_they_came_from():
    file = Path("requirements.txt")
    file.write_text("numpy==2.0\n")
    first = ImageRecipe(file).tag
    assert ImageRecipe(file, base="other", wheels=Path("wheels")).tag == first
    layers = {ImageRecipe(file).layer(file, Image(first, image_id, {})).tag for image_id in ("one", "rebuilt")}
    file.write_text("numpy==2.1\n")
    assert len({first, ImageRecipe(file).tag, *layers}) == 4


def test_versions_are_the_images():
    shared = Image("a", "a", {"python": "3.11.2", "numpy": "2.0", "simpleitk": "2.4", "torch": "2.6"})
    layer = Image("b", "b", {"numpy": "2.1", "xgboost": "3.0"}, shared)
    host = {"python": "3.13.0", "numpy": "9", "SimpleITK": "9", "pandas": "9"}
    assert shared.libraries(host) == {"python": "3.11.2", "numpy": "2.0", "SimpleITK": "2.4"}
    assert layer.libraries(host) == {"python": "3.11.2", "numpy": "2.1", "SimpleITK": "2.4", "xgboost": "3.0"}


def test_the_mounted_code_holds_all_that_contained_steps_import(tmp_path):
    code = Store(tmp_path).keep("code", within(read_sources(), *JOB_CODE)).path
    script = """if True:
        import sys, harness.contract.manifest, harness.execution.worker, zoo.common
        from harness.steps import extract, fit, prepare
        from harness.studies.steps import grid_predict, grid_reduce, leakage
        import harness.imaging.radiomics, harness.imaging.staged
        print(*(m.__file__ for name, m in sys.modules.items() if name.startswith(("harness", "zoo"))), sep="\\n")
    """
    loaded = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(code)})
    assert all(Path(path).is_relative_to(code) for path in loaded.decode().splitlines())
