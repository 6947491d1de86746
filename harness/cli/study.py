"""The commands that repeat the papers' experiments."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from harness.cli import options
from harness.errors import InputError
from harness.events import inform
from harness.execution.options import RunOptions

app = Typer(help="Repeat the papers' experiments.", no_args_is_help=True, rich_markup_mode=None)

StudyFolderOption = Annotated[Path, Option(metavar="DIR", help="A folder for this study alone.")]


@app.command()
def leakage(
    out: StudyFolderOption,
    benchmark: Annotated[
        str | None, Option(metavar="FILE|NAME", help="A benchmark. Default: the paper's synthetic design.")
    ] = None,
    data: options.DataOption = None,
    budget: options.BudgetOption = None,
    seeds: Annotated[int | None, Option(min=1, metavar="N", help="Synthetic datasets to draw. Default: 20.")] = None,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
    time_limit: options.TimeLimitOption = None,
) -> None:
    """Show how far leakage inflates a score (Biondi 2023)."""
    from harness.studies.leakage import study_leakage

    if data and benchmark is None:
        raise InputError("--data has no use without --benchmark")
    file = None if benchmark is None else options.open_benchmark(benchmark, data)
    _print_study(study_leakage(file, out, RunOptions(backend, jobs, time_limit=time_limit), budget, seeds))


@app.command()
def grid(
    out: StudyFolderOption,
    benchmark: options.BenchmarkOption = "phantom",
    data: options.DataOption = None,
    budget: options.BudgetOption = None,
    no_umap: Annotated[bool, Option("--no-umap", help="Leave out the 108 models that need umap-learn.")] = False,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
    time_limit: options.TimeLimitOption = None,
) -> None:
    """Score 558 models, and the act of choosing the best (Feng 2026)."""
    from harness.studies.grid import study_grid

    run_options = RunOptions(backend, jobs, time_limit=time_limit)
    _print_study(study_grid(options.open_benchmark(benchmark, data), out, run_options, budget, umap=not no_umap))


@app.command()
def bagging(
    out: StudyFolderOption,
    benchmark: options.BenchmarkOption = "phantom",
    data: options.DataOption = None,
    budget: options.BudgetOption = None,
    backend: options.BackendOption = "auto",
    jobs: options.JobsOption = None,
) -> None:
    """Show what a vote gains over its single networks (Xu 2024)."""
    from harness.studies.bagging import study_bagging

    _print_study(study_bagging(options.open_benchmark(benchmark, data), out, RunOptions(backend, jobs), budget))


def _print_study(page: Path) -> None:
    print(page.read_text(encoding="utf-8"))
    inform(f"The study's files are in {page.parent}")
