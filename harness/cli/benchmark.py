"""The commands that compare entries on a cohort."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from harness.cli import options
from harness.execution.options import RunOptions

# Older versions of typer take no list of `Literal`s. The regions are those of the contract, which is slow to import.
Region = StrEnum("Region", ["tumour", "zot", "zot_mm", "rim"])
Format = StrEnum("Format", ["pdf", "tiff"])
RadiomicsEngine = Literal["mvi-zoo", "pyradiomics"]


def run(
    context: Context,
    entries: Annotated[list[str] | None, Argument(metavar="[ENTRY]...", help="Name, folder or NAME:VARIANT.")] = None,
    all: Annotated[bool, Option("--all", help="Every entry that `list` shows.")] = False,
    variants: Annotated[bool, Option("--variants", help="Also each entry's variants.")] = False,
    set: options.Set = None,
    benchmark: Annotated[
        str, Option(metavar="FILE|FOLDER|NAME", help="A benchmark file, a folder of them, or phantom or phantom-null.")
    ] = "phantom",
    data: options.Data = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/<benchmark>, and ./leaderboard.md.")] = None,
    budget: options.Budget = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="How often the folds are dealt. Default: 5, and 1 for networks.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For folds and methods. Default: the benchmark's.")] = None,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
    time_limit: options.TimeLimit = None,
    memory: options.Memory = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit the jobs to Slurm.")] = False,
    partition: Annotated[str | None, Option(metavar="NAME", help="The Slurm partition.")] = None,
    cpu_partition: Annotated[
        str | None, Option(metavar="NAME", help="With --gpus: for the jobs that use none. Default: the cluster's.")
    ] = None,
    gpus: Annotated[int, Option(min=0, metavar="N", help="GPUs for each Slurm job that trains a network.")] = 0,
    cpus: Annotated[int, Option(min=1, metavar="N", help="Cores for each Slurm job.")] = 1,
    report: options.Report = None,
) -> None:
    """Cross-validate entries and write the leaderboard."""
    from harness.cli.tables import show
    from harness.commands.run import run_benchmarks
    from harness.events import inform

    outcomes = run_benchmarks(**context.params)  # The Python API has the same options.
    for outcome in outcomes:
        show(outcome.results, legend=outcome is outcomes[-1])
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
    format: Annotated[
        list[Format] | None, Option(help="Also save each figure so, for a journal. May be repeated.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: the run's folder.")] = None,
) -> None:
    """Draw a run's report and manuscript again, without training."""
    from harness.commands.report import report

    print(f"The report is {report(run, entries or (), name or (), [*map(str, format or ())], out)}")


def compare(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="A run's folder, its results.json, or a folder of such runs.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the comparison.")],
) -> None:
    """Rank entries over several cohorts. Needs only each run's results.json."""
    from harness.cli.tables import show_comparison
    from harness.commands.compare import compare
    from harness.events import inform

    show_comparison(compare(runs, out))
    inform(f"The comparison is in {out}")


def list_() -> None:
    """Show the entries, where each came from, and its variants and settings."""
    from harness.entries import select_entries

    for entry in select_entries([], everything=True):
        manifest = entry.published
        print(f"{entry.name}: {manifest.title}\n    from: {entry.source.origin}")
        for label in ("needs", "optional", "images", "variants", "settings", "search"):
            if values := getattr(manifest, label):
                print(f"    {label}: {', '.join(values)}")


def features(
    out: Annotated[Path, Option(metavar="CSV", help="The table to write.")],
    benchmark: options.Benchmark = "phantom",
    params: Annotated[
        Path | None,
        Option(metavar="YAML", help="A PyRadiomics parameter file. Default: the entries' standard settings."),
    ] = None,
    region: Annotated[list[Region] | None, Option(help="May be repeated. Default: tumour.")] = None,
    engine: Annotated[
        RadiomicsEngine, Option(help="With pyradiomics, PyRadiomics itself computes the features.")
    ] = "mvi-zoo",
    as_stored: Annotated[
        bool, Option("--as-stored", help="Do not turn the files to LPS. With --params, this gives PyRadiomics' values.")
    ] = False,
    data: options.Data = None,
    budget: options.Budget = None,
    backend: options.Backend = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Write a cohort's radiomics as a table. Needs no labels."""
    from harness.commands.features import write_features

    regions: list[Any] = [*dict.fromkeys(str(own) for own in region or ())] or ["tumour"]
    file = options.opened(benchmark, data)
    print(write_features(file, out, RunOptions(backend, jobs), params, regions, budget, engine, as_stored=as_stored))


def cache(
    clear: Annotated[bool, Option("--clear", help="Empty it. Runs and bundles stay.")] = False,
    run: options.Run = None,
) -> None:
    """Show the size of the cache, by kind of work."""
    from harness.commands.cache import cache

    for line in cache(run, clear=clear):
        print(line)
