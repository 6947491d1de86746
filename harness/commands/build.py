"""The `build` command: the container image, and the layers of entries with libraries of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.entries import select_entries
from harness.errors import EntryUnavailable
from harness.execution.containers.choice import open_engine
from harness.execution.containers.engine import entry_image, shared_image
from harness.execution.containers.recipe import Image, ImageRecipe
from harness.execution.gpus import cuda_version

OLDER_CUDA = 12
"""The CUDA version for drivers and cards that are too old for the default image."""


@dataclass(frozen=True)
class BuiltImages:
    """The image that all entries share, and for each entry its own image or the reason why that failed."""

    engine: str
    shared: Image
    was_already_built: bool
    entry_images: dict[str, Image]
    failures: dict[str, str]
    """By entry, why its layer could not be built."""


def build(
    entries: Sequence[str] = (),
    backend: str = "docker",
    *,
    base: str | None = None,
    wheels: Path | None = None,
    rebuild: bool = False,
    cuda: int | None = None,
    working_folder: Path = Path(),
) -> BuiltImages:
    """Builds the shared image, unless one for the wanted CUDA is there, and then the layers of these entries."""
    chosen_entries = select_entries(entries, working_folder=working_folder)
    wheels = working_folder / wheels if wheels else None
    recipe = replace(ImageRecipe.shared(base, wheels), cuda_12=cuda == OLDER_CUDA)
    engine = open_engine(backend)

    existing = None if rebuild else engine.find(recipe)
    if existing and cuda and cuda != cuda_version(existing.versions):
        existing = None
    shared = existing or shared_image(engine, recipe, rebuild=True)

    entry_images = {}
    failures = {}
    for entry in chosen_entries:
        try:
            entry_images[entry.name] = entry_image(engine, recipe, shared, entry.folder)
        except EntryUnavailable as reason:
            failures[entry.name] = str(reason)
    return BuiltImages(engine.name, shared, existing is not None, entry_images, failures)
