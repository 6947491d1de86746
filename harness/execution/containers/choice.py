"""Chooses the container engine for `--backend` on this machine."""

import os
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError
from harness.execution.containers.apptainer_engine import ApptainerEngine
from harness.execution.containers.engine import Engine
from harness.execution.containers.recipe import Image, ImageRecipe

ENGINES = ("docker", "apptainer")
TIMEOUT_S = 20
AUTO_TIMEOUT_S = 2
"""The time to wait for an engine that the user did not ask for. It is short, so that the command is not delayed."""


def open_engine(name: str, timeout_s: float = TIMEOUT_S) -> Engine:
    """Connects to one of the `ENGINES`. Raises `InputError`, with advice, where it cannot be used."""
    if name == "apptainer":
        return ApptainerEngine()
    from harness.execution.containers.docker_engine import DockerEngine  # The SDK is slow to import.

    return DockerEngine(timeout_s)


def already_built(recipe: ImageRecipe, *, slurm: bool) -> tuple[Engine, Image] | None:
    """For `--backend auto`: the first engine that has the recipe's image, with that image."""
    for name in _engines_worth_trying(slurm=slurm):
        with suppress(InputError):
            engine = open_engine(name, AUTO_TIMEOUT_S)
            if image := engine.find(recipe):
                return engine, image
    return None


def most_isolated() -> str:
    """Names the backend for code from elsewhere: a container engine that answers, or else `local`.

    An engine that already has the image is preferred, but one that must first build it will do.
    """
    if engine_and_image := already_built(ImageRecipe.shared(), slurm=False):
        engine, _image = engine_and_image
        return engine.name.lower()
    for name in _engines_worth_trying(slurm=False):
        with suppress(InputError):
            open_engine(name, AUTO_TIMEOUT_S)
            return name
    return "local"


def _engines_worth_trying(*, slurm: bool) -> tuple[str, ...]:
    """The engines that may work here.

    Under Slurm, Docker is left out: this machine may have it while the nodes do not.
    """
    if slurm or not _docker_may_be_here():
        return ("apptainer",)
    return ENGINES


def _docker_may_be_here() -> bool:
    """Whether a local Docker Engine could answer. Looking for its socket saves importing the SDK."""
    if host := os.environ.get("DOCKER_HOST"):
        is_local = host.startswith("unix://")  # An engine on another machine could not mount the jobs' folders.
        return is_local and os.access(host.removeprefix("unix://"), os.W_OK)
    contexts = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "contexts")
    return os.access("/var/run/docker.sock", os.W_OK) or os.access(contexts, os.R_OK)
