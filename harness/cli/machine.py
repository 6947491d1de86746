"""The commands that look after this machine: its cache, and its container image."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from harness.cli import options


def cache(
    clear: Annotated[bool, Option("--clear", help="Empty it. Runs and bundles stay.")] = False,
    run: options.RunFolderOption = None,
) -> None:
    """Show the size of the cache, by kind of work."""
    from rich.filesize import decimal

    from harness.commands.cache import cache

    for usage in cache(run, clear=clear):
        print(f"{usage.folder}: {decimal(usage.total_bytes)}")
        for kind, size in usage.bytes_by_kind.items():
            print(f"  {kind:<20}{decimal(size):>10}")
        if usage.was_cleared:
            print("Cleared. Runs and bundles are untouched.")


def build(
    entries: Annotated[
        list[str] | None, Argument(metavar="[ENTRY]...", help="Also install the requirements.txt of these entries.")
    ] = None,
    backend: Annotated[Literal["docker", "apptainer"], Option(help="The engine to build for.")] = "docker",
    base: Annotated[
        str | None,
        Option(metavar="IMAGE", help="The image to build on, with Python 3.11. Default: the official Python image."),
    ] = None,
    wheels: Annotated[Path | None, Option(metavar="DIR", help="Install from these wheels, with no network.")] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Replace an image that is already built.")] = False,
    cuda: Annotated[
        int | None, Option(min=12, max=13, help="The CUDA version. Choose 12 for an old card or a driver before 580.")
    ] = None,
) -> None:
    """Build the container image."""
    from harness.commands.build import build

    built = build(entries or [], backend, base=base, wheels=wheels, rebuild=rebuild, cuda=cuda)
    remark = " (already built; --rebuild replaces it)" if built.was_already_built else ""
    print(f"{built.engine} image {built.shared.tag}: {built.shared.id}{remark}")
    for entry, image in built.entry_images.items():
        print(f"{entry}: {image.id}")
    for entry, reason in built.failures.items():
        print(f"{entry}: {reason}")
    if built.failures:
        raise Exit(1)


def doctor() -> None:
    """Show what this machine has for GPUs, containers and Slurm, and what it lacks."""
    from harness.commands.doctor import findings

    for finding in findings():
        print(f"{finding.subject + ':':<11}{finding.description}")
