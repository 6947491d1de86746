"""Real engines, named by variables that .ci/container-tests sets. Without them these tests are skipped."""

import os
from pathlib import Path

import pytest

from tests.helpers import cli

BASE = "mvi-zoo-test-base"


def setting(variable, what, suite):
    return os.environ.get(variable) or pytest.skip(f"no {what}: run `.ci/container-tests {suite}`")


def small_image(backend, base, **variables):
    """Builds it, and returns the variables by which a later run finds it."""
    small = Path(setting("MVI_ZOO_TEST_SMALL", "wheels for a small image", backend))
    variables["MVI_ZOO_REQUIREMENTS"] = str(small / "requirements.txt")
    built = cli("build", "--backend", backend, "--base", base, "--wheels", small / "wheels", env=os.environ | variables)
    assert built.returncode == 0, built.stderr
    return variables


@pytest.fixture(scope="session")
def docker_variables():
    return small_image("docker", BASE, DOCKER_HOST=setting("MVI_ZOO_TEST_DOCKER", "Docker Engine", "docker"))


@pytest.fixture(scope="session")
def apptainer_variables():
    home = Path(setting("MVI_ZOO_TEST_APPTAINER", "Apptainer", "apptainer"))
    return small_image("apptainer", home / "base", XDG_CACHE_HOME=str(home / "cache, 图像: 1"))


@pytest.fixture
def docker(docker_variables, own_folder, monkeypatch):
    """A client of the engine that commands will use."""
    import docker

    for name, value in docker_variables.items():
        monkeypatch.setenv(name, value)
    client = docker.from_env()
    yield client
    client.close()


@pytest.fixture(params=[pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("docker", "apptainer")])
def backend(request, own_folder, monkeypatch):
    for name, value in request.getfixturevalue(f"{request.param}_variables").items():
        monkeypatch.setenv(name, value)
    return request.param


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setenv("SLURM_CONF", setting("MVI_ZOO_TEST_SLURM", "Slurm cluster", "slurm"))


@pytest.fixture
def full_image(own_folder, monkeypatch):
    wheels = setting("MVI_ZOO_TEST_FULL", "wheels for the full image", "full")
    monkeypatch.setenv("DOCKER_HOST", setting("MVI_ZOO_TEST_DOCKER", "Docker Engine", "full"))
    built = cli("build", "--base", BASE, "--wheels", wheels)
    assert built.returncode == 0, built.stderr
