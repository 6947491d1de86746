"""The `run` command: from a benchmark file, or a folder of them, to each one's run folder."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from harness.cohort.checks.identifiers import IF_MEASURED, identifiers
from harness.config import did_you_mean
from harness.contract.manifest import Budget
from harness.entries import select_entries
from harness.entries.settings import spelled
from harness.errors import InputError, noting
from harness.events import activity, inform, report_failure, warn
from harness.execution.options import RunOptions
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.pipeline.preparing.benchmark_file import BUILT_IN, BenchmarkFile, benchmarks_in
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running import importance, records, thresholds
from harness.pipeline.running.cross_validation import CohortRun
from harness.pipeline.running.entry_run import run_entries
from harness.pipeline.running.forecast import announce
from harness.report import files as report_files
from harness.report.markdown import section
from harness.report.shared_board import replace_section
from harness.results.folder import LEADERBOARD, REGISTRATION, RunFolder
from harness.results.output import check_writable
from harness.results.schema import Results
from harness.wording import count, some_of


@dataclass(frozen=True)
class Outcome:
    results: Results
    folder: Path
    failed: list[str]
    """Of the entries just run; the results may hold earlier failures too."""
    report: Path | None


def is_folder(benchmark: str | Path) -> bool:
    return str(benchmark) not in BUILT_IN and Path(benchmark).is_dir()


@activity("Planning the run")
def run_benchmarks(
    entries: Sequence[str | Path] | str | Path = (),
    *,
    all: bool = False,
    variants: bool = False,
    set: Sequence[str] | str | Mapping[str, Any] | None = None,
    benchmark: str | Path = "phantom",
    data: str | Path | None = None,
    out: str | Path | None = None,
    budget: Budget | None = None,
    repeats: int | None = None,
    seed: int | None = None,
    report: bool | None = None,
    **options: Any,
) -> list[Outcome]:
    """`options` are the fields of `RunOptions`. The `report` is drawn by default, unless MVI_ZOO_REPORT is 0."""
    names = [str(name) for name in ([entries] if isinstance(entries, str | Path) else entries or ())]
    if not (names or all):
        raise InputError("name the entries to run, or give --all; `python -m harness list` shows them")
    if is_folder(benchmark) and data:
        raise InputError("--data has no use with a folder of benchmarks; each file names its own table")
    known = [*inspect.signature(run_benchmarks).parameters, *RunOptions.__dataclass_fields__]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"there is no option {name!r}{did_you_mean(name, known)}" for name in unknown)
    sweeps = [set] if isinstance(set, str) else list(set or ())
    if isinstance(set, Mapping):
        sweeps = [f"{key}={spelled(value)}" for key, value in set.items()]
    problems = [] if budget in (None, *get_args(Budget)) else [f"the budget is paper or quick, not {budget!r}"]
    workspace_at = cache(partial(Workspace, options=RunOptions(**options)))
    ready, taken = [], dict[str, Path]()
    for source in benchmarks_in(Path(benchmark)) if is_folder(benchmark) else [benchmark]:
        sets: dict[str, list[str]] = {}
        with noting(problems):
            file = BenchmarkFile.open(source, data).asking(repeats=repeats, seed=seed)
            sets, name = file.spec.clinical_sets, file.spec.name
            if (twin := taken.setdefault(name.casefold(), file.path)) != file.path:
                raise InputError(f"{file.path} and {twin} are both called {name!r}; give each its own `name`")
            path = Path(out, name) if out and is_folder(benchmark) else Path(out or file.run_folder)
            folder = RunFolder(path, file.inputs)
            if not out:
                check_writable(Path())
            staged = load_checked_cohort(file, workspace_at(Store.beside(path)), "cross-validate")
        with noting(problems):
            chosen = select_entries(names, everything=all, variants=variants, clinical_sets=sets, sets=sweeps)
            named = [entry.folder for entry in (select_entries(names, clinical_sets=sets) if all else chosen)]
        if not problems:
            ready.append((folder, staged, chosen, named))
    if problems:
        raise InputError(problems)

    workspace = ready[0][1].workspace
    for _, staged, *_ in ready:
        _introduce(staged)
    inform(workspace.describe())
    planned = {folder: CohortRun(staged, chosen, named, budget) for folder, staged, chosen, named in ready}
    runs = [own for plan in planned.values() for own in plan.runs]
    announce(runs, workspace)
    run_entries(runs, workspace)
    for run in runs:
        if run.failure:  # The results will give only the kind of failure.
            report_failure(f"{run.name} failed on {run.plan.staged.cohort.benchmark.name}: {run.failure}")
    thresholds.measure(runs, workspace)
    if report_files.is_wanted(report):
        importance.measure(runs, workspace)
    return [_store(plan, folder, report, on_leaderboard=not out) for folder, plan in planned.items()]


def _introduce(staged: StagedCohort) -> None:
    cohort, benchmark = staged.cohort, staged.cohort.benchmark
    inform(
        f"{benchmark.name}: {count(len(cohort.patients), 'patient')}, {sum(cohort.labels.values())} positive, "
        f"{sum(cohort.exclusions.values())} excluded."
    )
    if identifying := identifiers(cohort):
        warn(
            f"Names, dates or hospital numbers seem to be in: {some_of(identifying)}. The report withholds their "
            f"values, but the entries learn from them, so take such columns out of the benchmark file. {IF_MEASURED}.",
        )
    if benchmark.features and benchmark.has_masks:
        warn("The `features` columns are not used: with images and masks, each entry extracts its own.")
    if benchmark.fold_column and (benchmark.repeats or 1) > 1:
        warn("`fold_column` fixes the folds, so there is only one repeat.")


@activity("Writing the results")
def _store(done: CohortRun, folder: RunFolder, report: bool | None, *, on_leaderboard: bool) -> Outcome:
    staged, store, finished = done.staged, done.staged.workspace.store, done.records()
    with folder.lock():
        stored = folder.add(records.cohort_record(staged), finished, done.definitions.is_stale, store.root)
        if staged.cohort.benchmark.registered:
            folder.files.update({REGISTRATION: records.registration_table(staged)})
        folder.files.update({LEADERBOARD: section(stored.results)}, public=[LEADERBOARD])
        if on_leaderboard:
            replace_section(Path(LEADERBOARD), stored.results, lock=store.area("locks") / "board")
        log = store.area("logs") / "report.txt"
        page = report_files.of_run(stored, done.feature_sets(), report, log, folder.files)
    return Outcome(stored.results, folder.path, [e.row.name for e, _ in finished if e.row.status == "failed"], page)
