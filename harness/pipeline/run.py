"""The benchmark, from a benchmark file to a run's folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from harness.cohort.folds import assign_folds
from harness.console import count, say
from harness.contract.manifest import Budget
from harness.entries import Entry, select_entries
from harness.errors import EntryUnavailable, InputError
from harness.execution.placement import Placement
from harness.pipeline import associations, records, reporting
from harness.pipeline.attempt import Attempt, carry_out
from harness.pipeline.benchmarks import data_folder, read_benchmark
from harness.pipeline.extraction import Extractions
from harness.pipeline.forecast import announce
from harness.pipeline.inputs import CannotRun
from harness.pipeline.intake import take_in
from harness.pipeline.plan import Plan
from harness.pipeline.recipe import Recipe
from harness.pipeline.staging import Staged
from harness.pipeline.workbench import Workbench
from harness.report.folder import EntryRecord, RunFolder
from harness.report.markdown import replace_section


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Any]
    folder: Path
    failed: list[str]
    """Of the entries just run; the results may hold earlier failures too."""
    report: Path | None = None


def run(entries: Sequence[str | Path] | str | Path = (), **options: Any) -> dict[str, Any]:
    """Runs entries on a benchmark and returns the content of `results.json`.

    The options are those of `run_benchmark`, named as on the command line. Bad input raises
    `harness.errors.InputError`; a failed entry is reported in its row.
    """
    return run_benchmark(entries, **options).results


def run_benchmark(
    entries: Sequence[str | Path] | str | Path = (),
    *,
    all: bool = False,
    variants: bool = False,
    benchmark: str | Path = "phantom",
    data: str | Path | None = None,
    out: str | Path | None = None,
    budget: Budget | None = None,
    time_limit: float | None = None,
    report: bool | None = None,
    **placement: Any,
) -> Outcome:
    """`placement` takes the fields of `Placement`, such as `backend` and `jobs`.

    `report` says whether to draw `report.html`; left out, it is drawn unless MVI_ZOO_REPORT is 0.
    """
    problems: list[str] = []
    chosen = _choose(entries, all, variants, problems)
    if budget not in (None, *get_args(Budget)):
        problems.append(f"the budget is paper or quick, not {budget!r}")
    try:
        spec = read_benchmark(benchmark)
        folder = RunFolder(Path(out) if out else Path("runs") / spec.name)
        folder.check_usable()
        bench = Workbench.open(folder.path, Placement(**placement))
        staged = take_in(spec, data_folder(benchmark, Path(data) if data else None, bench), bench, "cross-validate")
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(problems)

    fold_of = assign_folds(staged.cohort)
    _introduce(staged)
    attempts, unrun = _plan(chosen, budget or spec.budget, staged, fold_of, time_limit)
    announce(attempts, bench)
    carry_out(attempts, bench)
    finished = [*map(records.entry_record, attempts), *unrun]
    cohort = records.cohort_record(staged, fold_of)
    results = folder.add(cohort, finished, records.registration_rows(staged), records.staleness(chosen))
    if not out:
        replace_section(Path("leaderboard.md"), results, lock=bench.store.area("locks") / "leaderboard")
    extractions = [extraction for a in attempts if not a.failure for extraction in a.plan.extractions]
    features = associations.of_table(staged, fold_of) | associations.of_extractions(extractions, staged, fold_of)
    page = reporting.finish(folder, cohort["fingerprint"], features, report, bench.store.area("logs"))
    return Outcome(results, folder.path, [e.row["name"] for e in finished if e.row["status"] == "failed"], page)


def _choose(
    names: Sequence[str | Path] | str | Path, everything: bool, variants: bool, problems: list[str]
) -> list[Entry]:
    names = [names] if isinstance(names, str | Path) else names
    if not (names or everything):
        raise InputError("name the entries to run, or give --all; `python -m harness list` shows them")
    try:
        return select_entries([str(name) for name in names], everything=everything, variants=variants)
    except InputError as error:
        problems += error.problems
        return []


def _introduce(staged: Staged) -> None:
    cohort = staged.cohort
    say(
        f"{cohort.benchmark.name}: {count(len(cohort.patients), 'patient')}, {sum(cohort.labels.values())} positive, "
        f"{sum(cohort.exclusions.values())} excluded."
    )
    say(staged.bench.describe())
    if cohort.benchmark.features and cohort.benchmark.has_masks:
        say(
            "The `features` columns are not used: with images and masks, each entry extracts its own.",
            "yellow",
        )


def _plan(
    entries: Sequence[Entry],
    budget: Budget,
    staged: Staged,
    fold_of: dict[str, int],
    time_limit: float | None,
) -> tuple[list[Attempt], list[EntryRecord]]:
    extractions = Extractions(staged)
    attempts, unrun = [], []
    for entry in entries:
        try:
            plan = Plan(Recipe.of(entry, budget, staged.cohort.benchmark), extractions)
            attempts.append(Attempt(plan, plan.folds(fold_of), time_limit))
        except CannotRun as reason:
            unrun.append(records.unrun_record(entry, budget, "skipped", str(reason)))
        except EntryUnavailable as reason:
            say(f"{entry.name} cannot run: {reason}", "red")
            unrun.append(records.unrun_record(entry, budget, "failed", str(reason)))
    return attempts, unrun
