"""Which engine `--backend` stands for on this machine."""

import os
from contextlib import suppress
from pathlib import Path

from harness.errors import InputError
from harness.execution.containers.apptainer_engine import ApptainerEngine
from harness.execution.containers.engine import Engine
from harness.execution.containers.recipe import Image, ImageRecipe

ENGINES = ("docker", "apptainer")
AUTO_PATIENCE_S = 2


def open_engine(name: str, patience_s: float = 20) -> Engine:
    if name == "apptainer":
        return ApptainerEngine()
    from harness.execution.containers.docker_engine import DockerEngine  # The SDK is slow to import.

    return DockerEngine(patience_s)


def already_built(recipe: ImageRecipe, *, slurm: bool) -> tuple[Engine, Image] | None:
    """For `auto`. Under Slurm, this machine's Docker says nothing about the nodes'."""
    for name in ENGINES if not slurm and _docker_may_be_here() else ["apptainer"]:
        try:
            engine = open_engine(name, AUTO_PATIENCE_S)
            if image := engine.find(recipe):
                return engine, image
        except InputError:
            continue
    return None


def most_isolated() -> str:
    """The backend for code that came from elsewhere: any engine that answers, even if its image must be built first."""
    if found := already_built(ImageRecipe.shared(), slurm=False):
        return found[0].name.lower()
    for name in ENGINES if _docker_may_be_here() else ["apptainer"]:
        with suppress(InputError):
            return open_engine(name, AUTO_PATIENCE_S).name.lower()
    return "local"


def _docker_may_be_here() -> bool:
    """Saves importing the SDK. An engine on another machine could not mount the jobs' folders."""
    if host := os.environ.get("DOCKER_HOST"):
        return host.startswith("unix://") and os.access(host.removeprefix("unix://"), os.W_OK)
    contexts = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "contexts")
    return os.access("/var/run/docker.sock", os.W_OK) or os.access(contexts, os.R_OK)
