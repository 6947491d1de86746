"""Stores a cohort's rows in its run's folder as they finish, and draws the report at the end."""

import time
from functools import cached_property
from pathlib import Path

from harness.events import RowFinished, activity, emit
from harness.execution.interrupts import uninterrupted
from harness.pipeline.running import associations, cohort_records
from harness.pipeline.running.cross_validation import CohortRun
from harness.pipeline.running.entry_records import record_with_files
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.results_before_run import FilesOfOneRun
from harness.report import files as report_files
from harness.report import leaderboard
from harness.report.markdown import section
from harness.report.shared_leaderboard import replace_section
from harness.results.folder import LEADERBOARD, REGISTRATION, EntryRecordWithFiles, RunFolder, StoredRun
from harness.results.records import CohortRecord
from harness.results.schema import Auc, Results, ScoredRow, UnscoredRow

PAUSE_AS_MULTIPLE_OF_STORING_TIME = 9
"""After a batch is stored, the next one waits this many times as long as the storing took.

Storing computes the whole leaderboard again, and no job starts meanwhile. The pause limits it to a tenth of the time.
"""


class RunWriter:
    """Collects the entries of one cohort that have finished, and stores them in batches.

    The folder is whole after each batch, but has no report until `draw_report`. The rows that need no job, such as the
    table's scores, join the first batch. `shared_leaderboard` is the file in which each benchmark has a section.
    """

    def __init__(self, cohort_run: CohortRun, folder: RunFolder, shared_leaderboard: Path | None) -> None:
        self.cohort_run = cohort_run
        self.folder = folder
        self.failed_rows: list[str] = []
        """The names of the rows that this command has stored as failed."""
        self._staged = cohort_run.staged
        self._store = cohort_run.staged.workspace.store
        self._shared_leaderboard = shared_leaderboard
        self._files = FilesOfOneRun(folder.path)
        folder.files = self._files
        self._finished_runs: list[EntryRun] = []
        self._unstored_runs: list[EntryRun] = []
        self._stored: StoredRun | None = None
        self._next_batch_at = 0.0

    def add(self, run: EntryRun) -> None:
        """Takes an entry whose run has ended, for the next batch."""
        self._finished_runs.append(run)
        self._unstored_runs.append(run)

    def store_if_due(self) -> None:
        """Stores the entries that have finished, unless the last batch was stored only a moment ago."""
        if self._unstored_runs and time.monotonic() >= self._next_batch_at:
            self._store_batch()

    def store_now(self) -> StoredRun:
        """Stores the rows that are not yet in the folder, if there are any. Returns what the last batch left there."""
        if self._stored is None or self._unstored_runs:
            return self._store_batch()
        return self._stored

    def store_the_rest(self) -> Results:
        """Stores all that is left, and updates the shared leaderboard. Returns the folder's results."""
        stored = self.store_now()
        if self._shared_leaderboard:
            with self.folder.lock():
                results_now = self._read_folder().results
                replace_section(self._shared_leaderboard, results_now, lock=self._store.area("locks") / "board")
        return stored.results

    def keep_finished_rows(self) -> None:
        """Stores the finished rows when a command ends early. If there are none, the folder stays as it was."""
        if self._finished_runs:
            self.store_the_rest()

    def draw_report(self, *, is_wanted: bool) -> Path | None:
        """Draws the report from what the folder holds now, and returns its page. Call `store_the_rest` first.

        Nothing is drawn if the folder now holds the results of another cohort.
        """
        with self.folder.lock():
            stored = self._read_folder()
            if stored.cohort.fingerprint != self._cohort_record.fingerprint:
                return None
            return self._refresh_report(stored, self._feature_tests(), is_wanted=is_wanted)

    def _read_folder(self) -> StoredRun:
        """Reads what the locked folder holds now, since another command may have written there after the last batch."""
        stored = StoredRun.read(self.folder.path)
        if self._stored and stored == self._stored:
            return self._stored  # Its results are already computed.
        return stored

    def _store_batch(self) -> StoredRun:
        batch = self._unstored_records()
        with activity("Writing the results"), self.folder.lock(), uninterrupted():
            started_at = time.monotonic()
            stored = self._write(batch)
            storing_s = time.monotonic() - started_at
            # The features' tests are stored with their rows, since the `report` command cannot compute them.
            self._refresh_report(stored, self._feature_tests(), is_wanted=False)
        self._next_batch_at = time.monotonic() + PAUSE_AS_MULTIPLE_OF_STORING_TIME * storing_s
        self._announce(batch, stored.results)
        return stored

    def _unstored_records(self) -> list[EntryRecordWithFiles]:
        batch: list[EntryRecordWithFiles] = []
        if self._stored is None:
            batch += [(record, {}) for record in self.cohort_run.records_without_jobs]
        batch += [record_with_files(run, self.cohort_run.rows_by_run[run]) for run in self._unstored_runs]
        return batch

    def _write(self, batch: list[EntryRecordWithFiles]) -> StoredRun:
        """Adds the records, rewrites the tables, and removes a report that no longer shows the folder's results."""
        is_first_batch = self._stored is None
        is_stale = self.cohort_run.definitions.is_stale
        with self._files.writing_results():
            stored = self.folder.add(self._cohort_record, batch, is_stale, self._store.root)
            self._files.update({LEADERBOARD: section(stored.results)}, public=[LEADERBOARD])
        self._stored = stored
        self._unstored_runs = []
        self.failed_rows += [record.row.name for record, _files in batch if record.row.status == "failed"]
        if is_first_batch and self._staged.cohort.benchmark.registered_images:
            self._files.update({REGISTRATION: cohort_records.registration_table(self._staged)})
        self._refresh_report(stored, {}, is_wanted=False)
        return stored

    def _refresh_report(self, stored: StoredRun, tests: associations.FeatureTests, *, is_wanted: bool) -> Path | None:
        """Stores the tests that the folder lacks, and removes an outdated report. If wanted, it draws a new one."""
        log = self._store.area("logs") / "report.txt"
        return report_files.refresh_run_report(stored, tests, is_wanted, log, self._files)

    def _announce(self, batch: list[EntryRecordWithFiles], results: Results) -> None:
        """Emits `RowFinished` for each row of the batch."""
        stored_rows = {row.name: row for row in results.entries}
        for record, _files in batch:
            row = stored_rows[record.row.name]
            if row.status == record.row.status:  # An entry that is skipped keeps the row that it had.
                emit(RowFinished(results.benchmark, row, results, self.folder.path, _row_in_words(row, results)))

    def _feature_tests(self) -> associations.FeatureTests:
        """The report's tests of the features that the finished entries have used."""
        plans = [run.plan for run in self._finished_runs if not run.failure]
        extractions = [extraction for plan in plans for extraction in plan.extractions]
        tests = associations.label_tests(self._staged, extractions) | associations.agreement_tests(extractions)
        for plan in plans:
            if plan.recipe.harmonised:
                tests |= associations.site_effect_tests(self._staged, plan.extractions)
        return tests

    @cached_property
    def _cohort_record(self) -> CohortRecord:
        return cohort_records.cohort_record(self._staged)


def _row_in_words(row: ScoredRow | UnscoredRow, results: Results) -> str:
    """Sums up a row, as in "tumour_size: AUC 0.744 (0.62–0.84) on phantom (synthetic data)"."""
    if isinstance(row, ScoredRow):
        outcome = f"AUC {Auc(auc=row.auc, ci_low=row.ci_low, ci_high=row.ci_high)}"
    else:
        outcome = row.status
    return f"{row.name}: {outcome} on {leaderboard.title(results)}"
