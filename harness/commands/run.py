"""The `run` command: cross-validates entries on one or more benchmarks, and writes a run folder for each benchmark."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args

from harness.cohort.checks.identifiers import IF_MEASURED, all_identifying_columns
from harness.cohort.model import Cohort
from harness.config import did_you_mean
from harness.contract.manifest import Budget
from harness.entries import Entry, select_entries
from harness.entries.settings import setting_text
from harness.errors import InputError, as_problem
from harness.events import activity, inform, stop_if_cancelled, warn
from harness.execution.options import RunOptions
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.pipeline.preparing.benchmark_file import BUILT_IN, BenchmarkFile, benchmarks_in
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.cross_validation import CohortRun
from harness.pipeline.running.leaderboard_run import run_rows
from harness.pipeline.running.run_writer import RunWriter
from harness.problems import Action, Problem, Remedy
from harness.report import files as report_files
from harness.results.folder import LEADERBOARD, RunFolder
from harness.results.output import check_writable
from harness.results.schema import Results
from harness.wording import count, some_of

REPEATED_BENCHMARK_NAME = "repeated benchmark name"


@dataclass(frozen=True)
class RunOutcome:
    """What a run has produced for one benchmark."""

    results: Results
    folder: Path
    failed: list[str]
    """The rows that failed in this run. The results may hold earlier failures too."""
    report: Path | None
    """The report's page, if it was wanted and could be drawn."""


@dataclass(frozen=True)
class _RunRequest:
    """The arguments of `run_benchmarks`, normalised: for example, a single entry's name has become a list."""

    entry_names: list[str]
    all_entries: bool
    variants: bool
    sweeps: list[str]
    """Each is the text of one `--set`, such as `c=0.1,1`."""
    benchmark: str | Path
    data: str | Path | None
    out: str | Path | None
    budget: Budget | None
    repeats: int | None
    seed: int | None
    wants_report: bool
    options: RunOptions
    working_folder: Path

    @property
    def has_many_benchmarks(self) -> bool:
        return is_benchmark_folder(self.benchmark, working_folder=self.working_folder)


@dataclass(frozen=True)
class _CheckedBenchmark:
    """A benchmark without problems, the folder that it may write to, and the entries to run on it."""

    staged: StagedCohort
    folder: RunFolder
    entries: list[Entry]
    named_folders: list[Path]
    """The folders of the entries that the user named, as opposed to those that only `--all` brings."""


def is_benchmark_folder(benchmark: str | Path, *, working_folder: Path = Path()) -> bool:
    """Whether `--benchmark` names a folder of benchmark files."""
    return str(benchmark) not in BUILT_IN and (working_folder / benchmark).is_dir()


@activity("Planning the run")
def run_benchmarks(
    entries: Sequence[str | Path] | str | Path = (),
    *,
    all: bool = False,  # noqa: A002 (named as on the command line)
    variants: bool = False,
    set: Sequence[str] | str | Mapping[str, Any] | None = None,  # noqa: A002 (named as on the command line)
    benchmark: str | Path = "phantom",
    data: str | Path | None = None,
    out: str | Path | None = None,
    budget: Budget | None = None,
    repeats: int | None = None,
    seed: int | None = None,
    report: bool | None = None,
    working_folder: Path = Path(),
    **options: Any,
) -> list[RunOutcome]:
    """Cross-validates entries on a benchmark, or on each one in a folder, and returns an outcome for each benchmark.

    Each row is stored as soon as its entry has finished, and announced by the event `RowFinished`. A cancelled run
    keeps those rows. The `report` is drawn at the end, by default unless MVI_ZOO_REPORT is 0.

    Relative paths, `zoo/`, `runs/` and `leaderboard.md` start from `working_folder`. `options` are the fields of
    `RunOptions`. Bad input raises one InputError with all its problems, before anything is trained.
    """
    entry_names = _as_names(entries)
    if not (entry_names or all):
        raise InputError("name the entries to run, or give --all; `mvi-zoo list` shows them")
    working_folder = Path(working_folder)
    if data and is_benchmark_folder(benchmark, working_folder=working_folder):
        raise InputError("--data has no use with a folder of benchmarks; each file names its own table")
    request = _RunRequest(
        entry_names=entry_names,
        all_entries=all,
        variants=variants,
        sweeps=_as_sweeps(set),
        benchmark=benchmark,
        data=data,
        out=out,
        budget=budget,
        repeats=repeats,
        seed=seed,
        wants_report=report_files.is_wanted(report),
        options=_as_run_options(options),
        working_folder=working_folder,
    )
    with closing(_BenchmarkChecker(request)) as checker:
        return _run(request, checker.check_all())


def _as_names(entries: Sequence[str | Path] | str | Path | None) -> list[str]:
    if isinstance(entries, str | Path):
        return [str(entries)]
    return [str(entry) for entry in entries or ()]


def _as_sweeps(settings: Sequence[str] | str | Mapping[str, Any] | None) -> list[str]:
    """Writes the settings as they would stand after `--set`."""
    if isinstance(settings, str):
        return [settings]
    if isinstance(settings, Mapping):
        return [f"{key}={setting_text(value)}" for key, value in settings.items()]
    return list(settings or ())


def _as_run_options(options: Mapping[str, Any]) -> RunOptions:
    """Turns the extra keywords of `run_benchmarks` into `RunOptions`. Raises InputError for an unknown keyword."""
    keywords = list(inspect.signature(run_benchmarks).parameters)
    keywords += [field.name for field in fields(RunOptions)]
    unknown = [name for name in options if name not in keywords]
    if unknown:
        raise InputError(f"there is no option {name!r}{did_you_mean(name, keywords)}" for name in unknown)
    return RunOptions(**options)


class _BenchmarkChecker:
    """Reads and checks a request's benchmarks and entries. It goes on after a problem, to list them all at once."""

    def __init__(self, request: _RunRequest) -> None:
        self._request = request
        self._problems: list[Problem] = []
        self._paths_by_name: dict[str, Path] = {}
        self._workspaces: dict[Store, Workspace] = {}

    def check_all(self) -> list[_CheckedBenchmark]:
        """Checks every benchmark of the request, and returns them. Raises InputError if there is any problem."""
        request = self._request
        if request.budget not in (None, *get_args(Budget)):
            self._problems.append(as_problem(f"the budget is paper or quick, not {request.budget!r}"))
        sources: Sequence[str | Path] = [request.benchmark]
        if request.has_many_benchmarks:
            sources = benchmarks_in(Path(request.benchmark), working_folder=request.working_folder)
        checked = [self._check(source) for source in sources]
        if self._problems:
            raise InputError(self._problems)
        return [benchmark for benchmark in checked if benchmark]

    def close(self) -> None:
        """Closes the workspaces that it has opened for the benchmarks."""
        for workspace in self._workspaces.values():
            workspace.close()

    def _check(self, source: str | Path) -> _CheckedBenchmark | None:
        """Checks one benchmark and the entries for it. If either has a problem, it records that and returns None."""
        file = self._open(source)
        staged_and_folder = self._stage(file) if file else None
        clinical_sets = file.benchmark.clinical_sets if file else {}
        try:
            entries, named_entries = self._select_entries(clinical_sets)
        except InputError as error:
            self._problems += error.details
            return None
        if staged_and_folder is None:
            return None
        staged, folder = staged_and_folder
        return _CheckedBenchmark(staged, folder, entries, [entry.folder for entry in named_entries])

    def _open(self, source: str | Path) -> BenchmarkFile | None:
        request = self._request
        try:
            file = BenchmarkFile.open(source, request.data, working_folder=request.working_folder)
            return file.with_overrides(repeats=request.repeats, seed=request.seed)
        except InputError as error:
            self._problems += error.details
            return None

    def _stage(self, file: BenchmarkFile) -> tuple[StagedCohort, RunFolder] | None:
        """Checks that the results may be written, and then reads the cohort into the cache."""
        try:
            self._claim_name(file)
            folder = RunFolder(self._run_folder(file), file.input_files)
            if not self._request.out:
                check_writable(self._request.working_folder)  # For the shared leaderboard.
            staged = load_checked_cohort(file, self._workspace_beside(folder.path), "cross-validate")
        except InputError as error:
            self._problems += error.details
            return None
        return staged, folder

    def _claim_name(self, file: BenchmarkFile) -> None:
        """Raises InputError if an earlier benchmark has the same name, since the two would share a run's folder.

        Upper and lower case count as equal, as they do on some drives.
        """
        name = file.benchmark.name
        first_path = self._paths_by_name.setdefault(name.casefold(), file.path)
        if first_path != file.path:
            message = f"{file.path} and {first_path} are both called {name!r}; give each its own `name`"
            remedy = Remedy(Action.SET_KEY, "name")
            raise InputError(Problem(REPEATED_BENCHMARK_NAME, message, file=file.path, remedies=(remedy,)))

    def _run_folder(self, file: BenchmarkFile) -> Path:
        request = self._request
        if not request.out:
            return file.run_folder
        out = request.working_folder / request.out
        return out / file.benchmark.name if request.has_many_benchmarks else out

    def _workspace_beside(self, run_folder: Path) -> Workspace:
        store = Store.beside(run_folder)
        if store not in self._workspaces:
            self._workspaces[store] = Workspace(store, self._request.options)
        return self._workspaces[store]

    def _select_entries(self, clinical_sets: Mapping[str, Sequence[str]]) -> tuple[list[Entry], list[Entry]]:
        """Gives all the entries to run, and then those that the user named."""
        request = self._request
        entries = select_entries(
            request.entry_names,
            everything=request.all_entries,
            variants=request.variants,
            clinical_sets=clinical_sets,
            sets=request.sweeps,
            working_folder=request.working_folder,
        )
        if not request.all_entries:
            return entries, entries
        named = select_entries(request.entry_names, clinical_sets=clinical_sets, working_folder=request.working_folder)
        return entries, named


def _run(request: _RunRequest, benchmarks: Sequence[_CheckedBenchmark]) -> list[RunOutcome]:
    """Runs the entries of all benchmarks in one queue of jobs, stores their rows, and then draws the reports."""
    workspace = benchmarks[0].staged.workspace
    for benchmark in benchmarks:
        _introduce(benchmark.staged.cohort)
    inform(workspace.describe())
    writers = [_plan(request, benchmark) for benchmark in benchmarks]
    run_rows(writers, workspace, with_importance=request.wants_report)

    # Every row is stored before any report is drawn, so that cancelling then loses none.
    all_results = [writer.store_the_rest() for writer in writers]
    outcomes = []
    for writer, results in zip(writers, all_results, strict=True):
        stop_if_cancelled()
        page = writer.draw_report(is_wanted=request.wants_report)
        outcomes.append(RunOutcome(results, writer.folder.path, sorted(writer.failed_rows), page))
    return outcomes


def _plan(request: _RunRequest, benchmark: _CheckedBenchmark) -> RunWriter:
    """Plans the entries' tasks on one cohort, and returns the writer for their rows."""
    cohort_run = CohortRun(
        benchmark.staged,
        benchmark.entries,
        benchmark.named_folders,
        request.budget,
        working_folder=request.working_folder,
    )
    shared_leaderboard = None if request.out else request.working_folder / LEADERBOARD
    return RunWriter(cohort_run, benchmark.folder, shared_leaderboard)


def _introduce(cohort: Cohort) -> None:
    """Says how large the cohort is, and warns of columns and keys that may not do what the user expects."""
    benchmark = cohort.benchmark
    inform(
        f"{benchmark.name}: {count(len(cohort.patients), 'patient')}, {sum(cohort.labels.values())} positive, "
        f"{sum(cohort.exclusions.values())} excluded."
    )
    if identifying := all_identifying_columns(cohort):
        warn(
            f"Names, dates or hospital numbers seem to be in: {some_of(identifying)}. The report withholds their "
            f"values, but the entries learn from them, so take such columns out of the benchmark file. {IF_MEASURED}.",
        )
    if benchmark.features and benchmark.has_masks:
        warn("The `features` columns are not used: with images and masks, each entry extracts its own.")
    if benchmark.fold_column and (benchmark.repeats or 1) > 1:
        warn("`fold_column` fixes the folds, so there is only one repeat.")
