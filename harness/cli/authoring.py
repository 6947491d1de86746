"""The commands for people who add a method."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from harness.cli import options
from harness.cli.display import showing_events


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The entry is created in ./zoo/NAME.")],
    kind: Annotated[Literal["radiomics", "torch", "pretrained"], Option(help="What to start from.")] = "radiomics",
    package: Annotated[bool, Option("--package", help="Create it in ./NAME, as a pip package with a test.")] = False,
) -> None:
    """Create a working entry to edit."""
    from harness.commands.new import scaffold

    folder = scaffold(name, kind, package=package)
    print(f"Created {folder}. Edit its method.py, then:")
    if package:
        print(f"  pip install --editable ./{name}")
    print(f"  mvi-zoo verify {name}")
    print(f"  mvi-zoo run {name}")


def verify(
    entry: options.EntryArgument,
    in_process: Annotated[bool, Option("--in-process", help="Run the entry in this process, for a debugger.")] = False,
    backend: options.BackendOption = "local",
) -> None:
    """Check an entry on a small synthetic cohort."""
    from harness.commands.verify import verify

    with showing_events(redraw=False):
        checks = verify(entry, in_process=in_process, backend=backend)
    for check in checks:
        verdict = "ok" if check.passed else "FAILED"
        print(f"{verdict:<6}  {check.name}: {check.detail}")
    if not all(check.passed for check in checks):
        raise Exit(1)
