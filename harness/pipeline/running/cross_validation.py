"""Plans the cross-validation of some entries on one cohort."""

from collections.abc import Collection, Sequence
from pathlib import Path

from harness.cohort.splits import Split, all_patients_split, benchmark_splits
from harness.contract.manifest import Budget
from harness.entries import Entry
from harness.errors import EntryUnavailable, InputError
from harness.events import report_failure, warn
from harness.pipeline.planning.definitions import Definitions
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running.entry_records import unscored_record
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.forecast import why_too_long
from harness.pipeline.running.scores import score_records
from harness.problems import Problem
from harness.results.records import EntryRecord
from harness.results.schema import LeaderboardRow


class CohortRun:
    """The rows that a command adds to one cohort's leaderboard. The constructor only plans them.

    An entry that would take very long is skipped, unless its folder is among the `named_folders`, which are those
    that the user asked for by name.
    """

    def __init__(
        self,
        staged: StagedCohort,
        entries: Sequence[Entry],
        named_folders: Collection[Path],
        budget: Budget | None,
        *,
        working_folder: Path = Path(),
    ) -> None:
        benchmark = staged.cohort.benchmark
        self.staged = staged
        self.definitions = Definitions(staged, entries, working_folder=working_folder)
        self._budget = budget or benchmark.budget
        self._splits = benchmark_splits(staged.cohort, benchmark.repeats_of())

        self.rows_by_run: dict[EntryRun, LeaderboardRow] = {}
        """Each entry that runs, with its row as it is before there are results."""
        self.records_without_jobs: list[EntryRecord] = score_records(staged.cohort, self._splits)
        """The records of the table's scores, and of the entries that are skipped or cannot run."""

        problems: list[Problem] = []
        for entry in entries:
            try:
                self._add(entry, is_named=entry.folder in named_folders)
            except InputError as error:
                problems += error.details
        if problems:
            raise InputError(problems)

    def _add(self, entry: Entry, *, is_named: bool) -> None:
        row = self.definitions.row(entry, self._budget)
        try:
            self.rows_by_run[self._plan(entry, is_named=is_named)] = row
        except CannotRun as reason:
            self.records_without_jobs.append(unscored_record(row, "skipped", str(reason)))
        except EntryUnavailable as reason:
            report_failure(f"{entry.name} cannot run: {reason}")
            self.records_without_jobs.append(unscored_record(row, "failed", str(reason)))

    def _plan(self, entry: Entry, *, is_named: bool) -> EntryRun:
        recipe = Recipe.for_training(entry, self._budget, self.staged.cohort.benchmark)
        splits = self._splits_for(recipe)
        if not is_named:
            reason_to_skip = why_too_long(recipe, self.staged, splits)
            if reason_to_skip:
                warn(f"{entry.name} is skipped: {reason_to_skip}.")
                raise CannotRun(reason_to_skip)
        return EntryRun(Plan(recipe, self.staged), splits)

    def _splits_for(self, recipe: Recipe) -> list[Split]:
        """Gives the splits on which the entry is fitted.

        A network may get fewer repeats. An entry with a final model gets one more split, which trains on all
        development patients.
        """
        cohort = self.staged.cohort
        repeats = cohort.benchmark.repeats_of(costly=recipe.entry.base_manifest.gpu)
        splits = [split for split in self._splits if split.repeat < repeats]
        if recipe.manifest.final_model:
            splits.append(all_patients_split(cohort))
        return splits
