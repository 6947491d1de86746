"""What Docker and Apptainer have in common: an image is found, or else built."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from rich.text import Text

from harness.errors import EntryUnavailable, InputError
from harness.events import ActivityOutput, activity, emit, inform
from harness.execution.backend import Backend
from harness.execution.containers.inside import CodeFolders
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.privacy import relative_paths

LINES_SHOWN = 15


class BuildFailed(Exception):
    pass


class Engine(Protocol):
    """Making one raises InputError, with advice, where the engine cannot be used."""

    name: str

    def describe(self) -> str: ...

    def storage(self) -> Path:
        """The folder that images take up room in."""

    def find(self, recipe: ImageRecipe) -> Image | None: ...

    def build(self, recipe: ImageRecipe) -> Iterator[str]:
        """Yields the build's output as it comes. Raises BuildFailed."""

    def gpu_problem(self, image: Image) -> str | None:
        """Why containers cannot reach this machine's GPUs."""

    def backend(self, image: Image, code: CodeFolders, memory_gb: float | None) -> Backend: ...


def shared_image(engine: Engine, recipe: ImageRecipe, *, rebuild: bool = False) -> Image:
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
    tail: deque[str] = deque(maxlen=LINES_SHOWN)
    try:
        with activity("Building"):
            for output in engine.build(recipe):
                for line in filter(None, map(str.strip, Text.from_ansi(output).plain.splitlines())):
                    tail.append(line)
                    emit(ActivityOutput(line))
    except BuildFailed as error:
        inform("\n".join(tail))
        # pip's last word says more than the engine's "non-zero code".
        errors = [line.removeprefix("ERROR: ") for line in tail if line.startswith(("ERROR: ", "FATAL: "))]
        raise BuildFailed(errors[-1] if errors else str(error)) from None
    if not (image := engine.find(recipe)):
        raise BuildFailed("the build left no image")
    return image
