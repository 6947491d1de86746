import os
import re
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.execution.containers.docker_host import DockerHost
from harness.execution.containers.inside import JOB_CODE
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.execution.dependencies import read_sources, sources_under
from harness.execution.gpus import cuda_version
from harness.execution.options import RunOptions
from harness.execution.slurm.cluster import SlurmState
from harness.execution.store import Store
from tests.execution.containers.runs import arguments, rows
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


def test_the_cuda_12_image_is_found_like_the_other_and_differs_only_in_torch():
    usual = ImageRecipe.shared()
    older = replace(usual, cuda_12=True)
    requirements = [recipe.files["requirements.txt"].read_text() for recipe in (usual, older)]
    pins = [dict(re.findall(r"(\S+)==(\S+)", text)) for text in requirements]
    assert older.tag == usual.tag
    assert [cuda_version(versions) for versions in pins] == [13, 12]
    differing = {name for name, _ in pins[0].items() ^ pins[1].items() if not name.startswith(("nvidia-", "cuda-"))}
    assert differing == {"torch", "torchvision", "triton"}


@pytest.mark.parametrize(
    ("info", "request_", "runtime"),
    [
        ({}, (0, ["GPU-b"]), None),
        ({"KernelVersion": "6.6.87.2-microsoft-standard-WSL2"}, (-1, []), None),
        ({"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}, (-1, []), "nvidia"),
    ],
)
def test_each_kind_of_docker_is_asked_for_the_gpu_in_its_own_way(info, request_, runtime):
    plain = {"KernelVersion": "6.1.0", "DockerRootDir": "/var/lib/docker", "OperatingSystem": "Debian"}
    options = DockerHost(plain | info).gpu_options("GPU-b")
    (asked,) = options["device_requests"]
    assert ((asked.count, asked.device_ids), options["runtime"]) == (request_, runtime)


@pytest.mark.parametrize(
    ("reasons", "fails", "is_held"),
    [
        ("QOSMaxWallDurationPerJobLimit AssocMaxGRESPerJob QOSMaxCpuPerNode QOSMinGRES InvalidQOS", True, True),
        ("PartitionNodeLimit MaxMemPerLimit AssocGrpCPUMinutesLimit QOSNotAllowed", True, True),
        ("QOSMaxGRESPerUser AssocMaxJobsLimit QOSGrpGRES AssocGrpCPURunMinutesLimit MaxCpuPerAccount", False, True),
        ("Priority Resources None JobArrayTaskLimit", False, False),
    ],
)
def test_a_slurm_limit_that_never_lifts_fails_the_job(reasons, fails, is_held):
    states = [SlurmState("PENDING", "main", reason) for reason in reasons.split()]
    assert {(bool(state.cause_of_failure), bool(state.limit)) for state in states} == {(fails, is_held)}


def test_versions_are_the_images():
    shared = Image("a", "a", {"python": "3.11.2", "numpy": "2.0", "simpleitk": "2.4", "torch": "2.6"})
    layer = Image("b", "b", {"numpy": "2.1", "xgboost": "3.0"}, shared)
    host = {"python": "3.13.0", "numpy": "9", "SimpleITK": "9", "pandas": "9"}
    assert shared.libraries(host) == {"python": "3.11.2", "numpy": "2.0", "SimpleITK": "2.4"}
    assert layer.libraries(host) == {"python": "3.11.2", "numpy": "2.1", "SimpleITK": "2.4", "xgboost": "3.0"}


def test_the_mounted_code_holds_all_that_contained_steps_import(tmp_path):
    code = Store(tmp_path).keep("code", sources_under(read_sources(), *JOB_CODE)).path
    script = """if True:
        import sys, harness.contract.manifest, harness.execution.worker, zoo.common
        from harness.steps import extract, fit, prepare
        from harness.studies.steps import bagging, grid_predict, grid_reduce, leakage
        import harness.imaging.radiomics, harness.imaging.radiomics_engine.measure, harness.imaging.cached_volumes
        print(*(m.__file__ for name, m in sys.modules.items() if name.startswith(("harness", "zoo"))), sep="\\n")
    """
    loaded = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(code)})
    assert all(Path(path).is_relative_to(code) for path in loaded.decode().splitlines())
