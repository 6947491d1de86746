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
    from harness.studies.leakage import run_leakage_study

    if data and benchmark is None:
        raise InputError("--data has no use without --benchmark")
    file = None if benchmark is None else options.open_benchmark(benchmark, data)
    study = run_leakage_study(file, out, RunOptions(backend, jobs, time_limit=time_limit), budget, seeds)
    _print_study(study.page)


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
    from harness.studies.grid import run_grid_study

    run_options = RunOptions(backend, jobs, time_limit=time_limit)
    study = run_grid_study(options.open_benchmark(benchmark, data), out, run_options, budget, umap=not no_umap)
    _print_study(study.page)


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
    from harness.studies.bagging import run_bagging_study

    study = run_bagging_study(options.open_benchmark(benchmark, data), out, RunOptions(backend, jobs), budget)
    _print_study(study.page)


def _print_study(page: Path) -> None:
    print(page.read_text(encoding="utf-8"))
    inform(f"The study's files are in {page.parent}")
