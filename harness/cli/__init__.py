"""The command line. Commands import what they need when they run, which keeps --help quick."""

import signal
import sys

import typer

from harness.cli import authoring, benchmark, cohort, containers, study, weights
from harness.cli.display import showing_events
from harness.cli.streams import print_in_any_encoding
from harness.errors import EntryFailed, EntryUnavailable, InputError

app = typer.Typer(
    help="Compare methods that predict microvascular invasion, on identical patient folds. For research only.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables could show patient data.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMPARING = (benchmark.run, benchmark.report, benchmark.compare, benchmark.list_)
WEIGHTS = (weights.train, weights.predict, weights.evaluate, weights.calculator, weights.push, weights.pull)
UPKEEP = (benchmark.cache, containers.build, containers.doctor)
for command in (
    *COMPARING,
    cohort.init,
    cohort.check,
    benchmark.features,
    authoring.new,
    authoring.verify,
    *WEIGHTS,
    *UPKEEP,
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(study.app, name="study")


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stop jobs as tidily as on Ctrl-C.
    print_in_any_encoding()
    try:
        with showing_events():
            app(arguments)
    except InputError as error:
        number = len(error.problems)
        print(f"Stopped by {number} problem{'s' * (number > 1)}:", file=sys.stderr)
        print(*(f"  - {problem}" for problem in error.problems), sep="\n", file=sys.stderr)
        sys.exit(2)
    except (EntryFailed, EntryUnavailable) as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except OSError as error:  # a full disk, or a folder that may not be written
        print(f"Stopped: {error}", file=sys.stderr)
        sys.exit(2)
