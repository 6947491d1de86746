"""The commands that set up containers."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option


def build(
    entries: Annotated[list[str] | None, Argument(metavar="[ENTRY]...", help="Also build their own layers.")] = None,
    backend: Annotated[Literal["docker", "apptainer"], Option(help="The engine to build for.")] = "docker",
    base: Annotated[str | None, Option(metavar="IMAGE", help="With Python 3.11. Default: the official one.")] = None,
    wheels: Annotated[Path | None, Option(metavar="DIR", help="Install from these wheels, with no network.")] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Replace an image that is already built.")] = False,
    cuda: Annotated[
        int | None, Option(min=12, max=13, help="12 for a driver before 580, or an old card. Blackwell cards need 13.")
    ] = None,
) -> None:
    """Build the container image."""
    from harness.commands.build import build

    if not build(entries or [], backend, base, wheels, rebuild, cuda):
        raise Exit(1)


def doctor() -> None:
    """Show what this machine has for GPUs, containers and Slurm, and what it lacks."""
    from harness.commands.doctor import findings

    for subject, finding in findings():
        print(f"{subject + ':':<11}{finding}")
