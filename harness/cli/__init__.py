"""The command line, and the only package that prints. Commands import what they need late, which keeps --help quick."""

import signal
import sys
from collections.abc import Callable

import typer

from harness.cli import authoring, benchmark, cohort, machine, study, weights
from harness.cli.display import showing_events
from harness.cli.streams import print_in_any_encoding
from harness.errors import EntryFailed, EntryUnavailable, InputError
from harness.wording import count

EXIT_ENTRY_FAILED = 1
EXIT_BAD_INPUT = 2

COMMANDS: dict[str, Callable[..., None]] = {
    "run": benchmark.run,
    "report": benchmark.report,
    "compare": benchmark.compare,
    "list": benchmark.list_entries,
    "init": cohort.init,
    "check": cohort.check,
    "features": cohort.features,
    "new": authoring.new,
    "verify": authoring.verify,
    "train": weights.train,
    "predict": weights.predict,
    "evaluate": weights.evaluate,
    "calculator": weights.calculator,
    "push": weights.push,
    "pull": weights.pull,
    "cache": machine.cache,
    "build": machine.build,
    "doctor": machine.doctor,
}
"""The commands, in the order in which --help lists them."""

app = typer.Typer(
    help="Compare methods that predict microvascular invasion, on identical patient folds. For research only.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables could show patient data.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, function in COMMANDS.items():
    app.command(name)(function)
app.add_typer(study.app, name="study")


def main(arguments: list[str] | None = None) -> None:
    """Runs one command, and turns its failures into words and an exit code."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop jobs as tidily as on Ctrl-C.
    print_in_any_encoding()
    try:
        with showing_events():
            app(arguments)
    except InputError as error:
        print(f"Stopped by {count(len(error.problems), 'problem')}:", file=sys.stderr)
        for problem in error.problems:
            print(f"  - {problem}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
    except (EntryFailed, EntryUnavailable) as error:
        print(error, file=sys.stderr)
        sys.exit(EXIT_ENTRY_FAILED)
    except OSError as error:  # a full disk, or a folder that may not be written
        print(f"Stopped: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
