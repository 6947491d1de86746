"""The commands that set up containers."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option


def build(
    entries: Annotated[
        list[str] | None, Argument(metavar="[ENTRY]...", help="Also build these entries' own layers.")
    ] = None,
    backend: Annotated[Literal["docker", "apptainer"], Option(help="The engine to build for.")] = "docker",
    base: Annotated[
        str | None, Option(metavar="IMAGE", help="An image with Python 3.11. Default: Python's official one.")
    ] = None,
    wheels: Annotated[Path | None, Option(metavar="DIR", help="Install from these wheels, with no network.")] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Replace an image that is already built.")] = False,
) -> None:
    """Build the container image."""
    from harness.entries import select_entries
    from harness.errors import EntryUnavailable
    from harness.execution.containers.choice import open_engine
    from harness.execution.containers.engine import entry_image, shared_image
    from harness.execution.containers.recipe import Recipe

    chosen, recipe = select_entries(entries or []), Recipe.shared(base, wheels)
    engine = open_engine(backend)
    found = None if rebuild else engine.find(recipe)
    shared = found or shared_image(engine, recipe, rebuild=True)
    print(f"{engine.name} image {shared.tag}: {shared.id}{' (already built; --rebuild replaces it)' if found else ''}")
    failed = False
    for entry in chosen:
        try:
            print(f"{entry.name}: {entry_image(engine, recipe, shared, entry.folder).id}")
        except EntryUnavailable as reason:
            print(f"{entry.name}: {reason}")
            failed = True
    if failed:
        raise Exit(1)


def doctor() -> None:
    """Show what this machine has for GPUs, containers and Slurm, and what it lacks."""
    from harness.execution.diagnosis import findings

    for subject, finding in findings():
        print(f"{subject + ':':<11}{finding}")
