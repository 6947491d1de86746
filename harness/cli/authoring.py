"""The commands for people who add a method."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from harness.cli import options


def new(
    name: Annotated[str, Argument(metavar="NAME", help="The entry is created in ./zoo/NAME.")],
    kind: Annotated[Literal["radiomics", "torch", "pretrained"], Option(help="What to start from.")] = "radiomics",
    package: Annotated[bool, Option("--package", help="Create it in ./NAME, as a pip package with a test.")] = False,
) -> None:
    """Create a working entry to edit."""
    from harness.commands.new import scaffold

    folder = scaffold(name, kind, package=package)
    print(f"Created {folder}. Edit its method.py, then:")
    print(f"  pip install --editable ./{name}\n" * package, end="")
    print(f"  python -m harness verify {name}\n  python -m harness run {name}")


def verify(
    entry: options.Entry,
    in_process: Annotated[bool, Option("--in-process", help="Run the entry in this process, for a debugger.")] = False,
    backend: options.Backend = "local",
) -> None:
    """Check an entry on a small synthetic cohort."""
    from harness.commands.verify import verify

    checks = verify(entry, in_process=in_process, backend=backend)
    for check in checks:
        print(f"{'ok    ' if check.passed else 'FAILED'}  {check.name}: {check.detail}")
    if not all(check.passed for check in checks):
        raise Exit(1)
