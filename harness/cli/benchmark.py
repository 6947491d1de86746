"""The commands that compare entries on a cohort."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from harness.cli import options
from harness.events import inform

# Older versions of typer take no list of `Literal`s.
FigureFormat = StrEnum("FigureFormat", ["pdf", "tiff"])
MANIFEST_FIELDS_LISTED = ("needs", "optional", "images", "variants", "settings", "search")


def run(
    context: Context,
    entries: Annotated[list[str] | None, Argument(metavar="[ENTRY]...", help="Name, folder or NAME:VARIANT.")] = None,
    all_entries: Annotated[bool, Option("--all", help="Every entry that `list` shows.")] = False,
    variants: Annotated[bool, Option("--variants", help="Also each entry's variants.")] = False,
    set_options: options.SetOption = None,
    benchmark: Annotated[
        str, Option(metavar="FILE|FOLDER|NAME", help="A benchmark file, a folder of them, or phantom or phantom-null.")
    ] = "phantom",
    data: options.DataOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/<benchmark>, and ./leaderboard.md.")] = None,
    budget: options.BudgetOption = None,
    repeats: Annotated[
        int | None,
        Option(metavar="N", help="How often the cross-validation is repeated. Default: 5, and 1 for networks."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For folds and methods. Default: the benchmark's.")] = None,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
    time_limit: options.TimeLimitOption = None,
    memory: options.MemoryOption = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to Slurm.")] = False,
    partition: Annotated[str | None, Option(metavar="NAME", help="The Slurm partition.")] = None,
    cpu_partition: Annotated[
        str | None, Option(metavar="NAME", help="With --gpus: for the jobs that use none. Default: the cluster's.")
    ] = None,
    gpus: Annotated[int, Option(min=0, metavar="N", help="GPUs for each Slurm job that trains a network.")] = 0,
    cpus: Annotated[int, Option(min=1, metavar="N", help="Cores for each Slurm job.")] = 1,
    report: options.ReportOption = None,
) -> None:
    """Cross-validate entries and write the leaderboard."""
    from harness.cli.tables import show_results
    from harness.commands.run import run_benchmarks

    # `harness.run` has the same options, under the names that users type.
    arguments = dict(context.params)
    arguments["all"] = arguments.pop("all_entries")
    arguments["set"] = arguments.pop("set_options")
    outcomes = run_benchmarks(**arguments)
    for outcome in outcomes:
        show_results(outcome.results, legend=outcome is outcomes[-1])
        inform(f"Results, weights and logs are in {outcome.folder}")
        if outcome.report:
            inform(f"The report is {outcome.report}")
    if len(outcomes) > 1:
        inform(f"To rank the entries over all these cohorts, give {outcomes[0].folder.parent} to `mvi-zoo compare`.")
    if any(outcome.failed for outcome in outcomes):
        raise Exit(1)


def report(
    run: Annotated[Path, Argument(metavar="RUN", help="A run's folder.")],
    entries: Annotated[list[str] | None, Argument(metavar="[ENTRY]...", help="Those to show. Default: all.")] = None,
    name: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Your name for an entry or a column. May be repeated.")
    ] = None,
    formats: Annotated[
        list[FigureFormat] | None, Option("--format", help="Also save each figure so, for a journal. May be repeated.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: the run's folder.")] = None,
) -> None:
    """Draw a run's report and manuscript again, without training."""
    from harness.commands.report import report

    file_endings = [str(figure_format) for figure_format in formats or ()]
    page = report(run, entries or (), name or (), file_endings, out)
    print(f"The report is {page}")


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="A run's folder, its results.json, or a folder of such runs.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the comparison.")],
) -> None:
    """Rank entries over several cohorts. Needs only each run's results.json."""
    from harness.cli.tables import show_comparison
    from harness.commands.compare import compare

    show_comparison(compare(runs, out))
    inform(f"The comparison is in {out}")


def list_entries() -> None:
    """Show the entries, where each came from, and its variants and settings."""
    from harness.entries import select_entries

    for entry in select_entries([], everything=True):
        manifest = entry.base_manifest
        print(f"{entry.name}: {manifest.title}")
        print(f"    from: {entry.source.origin}")
        for field in MANIFEST_FIELDS_LISTED:
            if values := getattr(manifest, field):
                print(f"    {field}: {', '.join(values)}")
