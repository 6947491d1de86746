"""Some entries on one cohort's folds: their runs and, once those are carried out, their records."""

from collections.abc import Collection, Sequence
from pathlib import Path

from harness.cohort.splits import benchmark_splits, whole_split
from harness.contract.manifest import Budget
from harness.entries import Entry
from harness.errors import EntryUnavailable, InputError
from harness.events import report_failure, warn
from harness.pipeline.planning.definitions import Definitions
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running import associations, records
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.forecast import too_long
from harness.pipeline.running.scores import score_records
from harness.results.folder import EntryRecordWithFiles
from harness.results.schema import LeaderboardRow


class CohortRun:
    def __init__(
        self, staged: StagedCohort, entries: Sequence[Entry], named: Collection[Path], budget: Budget | None
    ) -> None:
        """The entries that the user `named`, with all their rows, run however long they take."""
        benchmark, budget = staged.cohort.benchmark, budget or staged.cohort.benchmark.budget
        splits = benchmark_splits(staged.cohort, benchmark.repeats_of())
        self.staged, self.definitions = staged, Definitions(staged, entries)
        self.runs: dict[EntryRun, LeaderboardRow] = {}
        self._without_jobs = score_records(staged.cohort, splits)
        problems: list[str] = []
        for entry in entries:
            row, repeats = self.definitions.row(entry, budget), benchmark.repeats_of(costly=entry.published.gpu)
            try:
                recipe, own = Recipe.of(entry, budget, benchmark), [split for split in splits if split.repeat < repeats]
                own += [whole_split(staged.cohort)] * recipe.manifest.final_model
                if entry.folder not in named and (why := too_long(recipe, staged, own)):
                    warn(f"{entry.name} is skipped: {why}.")
                    raise CannotRun(why)
                self.runs[EntryRun(Plan(recipe, staged), own)] = row
            except CannotRun as reason:
                self._without_jobs.append(records.unscored(row, "skipped", str(reason)))
            except EntryUnavailable as reason:
                report_failure(f"{entry.name} cannot run: {reason}")
                self._without_jobs.append(records.unscored(row, "failed", str(reason)))
            except InputError as error:
                problems += error.problems
        if problems:
            raise InputError(problems)

    def records(self) -> list[EntryRecordWithFiles]:
        return [*((own, {}) for own in self._without_jobs), *(records.entry_record(*own) for own in self.runs.items())]

    def feature_sets(self) -> associations.FeatureSets:
        plans = [run.plan for run in self.runs if not run.failure]
        used = [extraction for plan in plans for extraction in plan.extractions]
        sets = associations.feature_sets(self.staged, used) | associations.agreements(used)
        for plan in (plan for plan in plans if plan.recipe.harmonised):
            sets |= associations.site_effect(self.staged, plan.extractions)
        return sets
