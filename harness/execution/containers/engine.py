"""What Docker and Apptainer have in common: an image is found, or else built."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from rich.text import Text

from harness.errors import EntryUnavailable, InputError
from harness.events import ActivityOutput, activity, emit, inform, stop_if_cancelled
from harness.execution.backend import Backend
from harness.execution.containers.inside import CodeFolders
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.privacy import relative_paths

LINES_SHOWN = 15
"""This many of a failed build's last lines are shown."""


class BuildFailed(Exception):
    """An image could not be built. The message says why."""


class Engine(Protocol):
    """Docker or Apptainer. Making one raises InputError, with advice, where the engine cannot be used."""

    name: str

    def describe(self) -> str:
        """Its name and version."""

    def storage(self) -> Path:
        """The folder that images take up room in."""

    def find(self, recipe: ImageRecipe) -> Image | None:
        """The recipe's image, if it has been built."""

    def build(self, recipe: ImageRecipe) -> Iterator[str]:
        """Yields the build's output as it comes. Raises BuildFailed."""

    def gpu_problem(self, image: Image) -> str | None:
        """Why containers cannot reach this machine's GPUs. None if they can."""

    def backend(self, image: Image, code: CodeFolders, memory_gb: float | None) -> Backend:
        """The backend that runs jobs in containers of this image."""


def shared_image(engine: Engine, recipe: ImageRecipe, *, rebuild: bool = False) -> Image:
    """The image that all entries use. It is built if it is not there, or if `rebuild` asks for that."""
    if not rebuild and (image := engine.find(recipe)):
        return image
    inform(f"Building the {engine.name} image on {recipe.base}. This happens once, and takes some minutes.")
    try:
        return _build(engine, recipe)
    except BuildFailed as error:
        raise InputError(
            f"the {engine.name} image could not be built: {error}. "
            "Without internet, give `build` a --base and --wheels; see docs/containers.md"
        ) from None


def entry_image(engine: Engine, recipe: ImageRecipe, shared: Image, entry: Path, *, rebuild: bool = False) -> Image:
    """The shared image, with a layer on top where the entry's folder has a requirements.txt."""
    if not (entry / "requirements.txt").is_file():
        return shared
    layer = recipe.layer(entry / "requirements.txt", shared)
    if not rebuild and (image := engine.find(layer)):
        return image
    inform("Installing an entry's requirements.txt into a layer of its own.")
    try:
        return _build(engine, layer)
    except BuildFailed as error:
        raise EntryUnavailable(f"its requirements.txt could not be installed: {relative_paths(str(error))}") from None


def _build(engine: Engine, recipe: ImageRecipe) -> Image:
    """Builds the image, and passes its output on as events. Raises `BuildFailed`."""
    last_lines: deque[str] = deque(maxlen=LINES_SHOWN)
    try:
        with activity("Building"):
            for output in engine.build(recipe):
                stop_if_cancelled()
                for line in _plain_lines(output):
                    last_lines.append(line)
                    emit(ActivityOutput(line))
    except BuildFailed as error:
        inform("\n".join(last_lines))
        # The last error line, such as pip's, says more than the engine's "non-zero code".
        errors = [line.removeprefix("ERROR: ") for line in last_lines if line.startswith(("ERROR: ", "FATAL: "))]
        raise BuildFailed(errors[-1] if errors else str(error)) from None
    image = engine.find(recipe)
    if image is None:
        raise BuildFailed("the build left no image")
    return image


def _plain_lines(output: str) -> list[str]:
    """The lines of a program's output, without colours and empty ones."""
    lines = Text.from_ansi(output).plain.splitlines()
    return [line.strip() for line in lines if line.strip()]
