"""The `run` command: from a benchmark file to a run's folder."""

import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from harness.cohort.splits import benchmark_splits
from harness.console import count, say
from harness.contract.manifest import Budget
from harness.entries import Entry, select_entries
from harness.errors import EntryUnavailable, InputError
from harness.execution.options import RunOptions
from harness.files import json_text, write_file
from harness.pipeline import associations, records
from harness.pipeline.benchmark_file import BenchmarkFile
from harness.pipeline.entry_run import EntryRun, carry_out
from harness.pipeline.forecast import announce
from harness.pipeline.intake import take_in
from harness.pipeline.plan import Plan
from harness.pipeline.recipe import CannotRun, Recipe
from harness.pipeline.staging import Staged
from harness.report import files as report_files
from harness.report.markdown import replace_section, section
from harness.results.folder import LEADERBOARD, PAGE, REGISTRATION, Recorded, Run, RunFolder
from harness.results.output import check_writable
from harness.results.schema import Results

REPORT_SWITCH = "MVI_ZOO_REPORT"


@dataclass(frozen=True)
class Outcome:
    results: Results
    folder: Path
    failed: list[str]
    """Of the entries just run; the results may hold earlier failures too."""
    report: Path | None


def run(entries: Sequence[str | Path] | str | Path = (), **options: Any) -> dict[str, Any]:
    """Runs entries on a benchmark and returns the content of `results.json`.

    The options are those of `run_benchmark`, named as on the command line. Bad input raises
    `harness.errors.InputError`; a failed entry is reported in its row.
    """
    return run_benchmark(entries, **options).results.model_dump()


def run_benchmark(
    entries: Sequence[str | Path] | str | Path = (),
    *,
    all: bool = False,
    variants: bool = False,
    benchmark: str | Path = "phantom",
    data: str | Path | None = None,
    out: str | Path | None = None,
    budget: Budget | None = None,
    report: bool | None = None,
    **options: Any,
) -> Outcome:
    """`options` are the fields of `RunOptions`. The `report` is drawn by default, unless MVI_ZOO_REPORT is 0."""
    names = [str(name) for name in ([entries] if isinstance(entries, str | Path) else entries or ())]
    if not (names or all):
        raise InputError("name the entries to run, or give --all; `python -m harness list` shows them")
    problems = [] if budget in (None, *get_args(Budget)) else [f"the budget is paper or quick, not {budget!r}"]
    try:
        chosen = select_entries(names, everything=all, variants=variants)
    except InputError as error:
        problems += error.problems
    try:
        file = BenchmarkFile.open(benchmark, data)
        folder = RunFolder(Path(out or file.run_folder), file.inputs)
        if not out:
            check_writable(Path())
        staged = take_in(file, file.workspace(RunOptions(**options), folder.path), "cross-validate")
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(problems)

    _introduce(staged)
    definitions = records.Definitions(staged.workspace.sources, chosen)
    finished, features = _cross_validate(chosen, budget or file.spec.budget, staged, definitions)
    with folder.lock():
        stored = folder.add(records.cohort_record(staged), finished, definitions.is_stale)
        if file.spec.registered:
            write_file(folder.path / REGISTRATION, records.registration_table(staged))
        write_file(folder.path / LEADERBOARD, section(stored.results), private=False)
        if not out:
            replace_section(Path(LEADERBOARD), stored.results, lock=staged.workspace.store.area("locks") / "board")
        page = _report(stored, features, report, staged.workspace.store.area("logs") / "report.txt")
    return Outcome(stored.results, folder.path, [e.row.name for e, _ in finished if e.row.status == "failed"], page)


def _introduce(staged: Staged) -> None:
    cohort = staged.cohort
    say(
        f"{cohort.benchmark.name}: {count(len(cohort.patients), 'patient')}, {sum(cohort.labels.values())} positive, "
        f"{sum(cohort.exclusions.values())} excluded."
    )
    say(staged.workspace.describe())
    if cohort.benchmark.features and cohort.benchmark.has_masks:
        say("The `features` columns are not used: with images and masks, each entry extracts its own.", "yellow")


def _cross_validate(
    entries: Sequence[Entry], budget: Budget, staged: Staged, definitions: records.Definitions
) -> tuple[list[Recorded], associations.FeatureSets]:
    runs, finished, splits = {}, list[Recorded](), benchmark_splits(staged.cohort)
    for entry in entries:
        row = definitions.row(entry, budget)
        try:
            runs[EntryRun(Plan(Recipe.of(entry, budget, staged.cohort.benchmark), staged), splits)] = row
        except CannotRun as reason:
            finished.append((records.unscored(row, "skipped", str(reason)), {}))
        except EntryUnavailable as reason:
            say(f"{entry.name} cannot run: {reason}", "red")
            finished.append((records.unscored(row, "failed", str(reason)), {}))
    announce(list(runs), staged.workspace)
    carry_out(list(runs), staged.workspace)
    finished += [records.entry_record(own, row) for own, row in runs.items()]
    used = [extraction for own in runs if not own.failure for extraction in own.plan.extractions]
    return finished, associations.feature_sets(staged, used)


def _report(stored: Run, features: associations.FeatureSets, wanted: bool | None, log: Path) -> Path | None:
    """The results are saved by now, so a fault here costs only the report. Features are tested even without one."""
    if wanted is None:
        wanted = os.environ.get(REPORT_SWITCH, "").strip().lower() not in ("0", "no", "false", "off")
    try:
        for key, test in features.items():
            if not (path := stored.association_path(key)).exists():
                path.parent.mkdir(mode=0o700, exist_ok=True)
                write_file(path, json_text(test()))
        report_files.refresh(stored, draw=wanted)
    except Exception as error:
        report_files.refresh(stored, draw=False)
        write_file(log, traceback.format_exc())
        say(f"The results are saved, but the report could not be drawn: {error!r} (log: {log})", "red")
        return None
    return stored.path / PAGE if wanted else None
