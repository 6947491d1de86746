"""A run's folder: reading its records, adding entries to them, and writing the tables that are made from them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from harness.errors import InputError
from harness.files import PRIVATE_FOLDER_MODE, FileContent, csv_text, json_text, read_json
from harness.names import EXTERNAL_SPLIT
from harness.problems import Problem
from harness.results.compute import compute_results, external_scores_by_entry
from harness.results.evaluation_history import EvaluationHistory
from harness.results.output import OutputClaim
from harness.results.patient_tables import folds_table, patients_table
from harness.results.predictions import Scores, scores_by_entry
from harness.results.records import FORMAT, CohortRecord, EntryRecord, read_entry_record
from harness.results.schema import BASELINE, Record, Results, ScoredRow
from harness.results.tracked_files import TrackedFiles
from harness.results.withheld import without_error_text, without_private_thresholds

COHORT = "cohort.json"
RESULTS = "results.json"
LEADERBOARD = "leaderboard.md"
PREDICTIONS = "predictions.csv"
EXTERNAL_PREDICTIONS = "external_predictions.csv"
PATIENTS = "patients.csv"
FOLDS = "folds.csv"
REGISTRATION = "registration.csv"
PAGE = "report.html"
EXPORTS = "report_files"
ASSOCIATIONS = "associations"
ENTRIES = "entries"
RESULT_FILES = (RESULTS, LEADERBOARD, PREDICTIONS, EXTERNAL_PREDICTIONS)
"""The files that hold the numbers of all the rows together."""
CONTENTS = (*RESULT_FILES, ASSOCIATIONS, EXPORTS, PAGE, REGISTRATION, ENTRIES, FOLDS, PATIENTS, COHORT)
"""All the files and folders that a run may write."""

ENTRY_RECORD = "entry.json"
LOG = "log.txt"
OPTIONAL_FILES = (LOG, "explanations.csv")
"""The files of an entry's folder that not every run of the entry writes."""

SAME_PROBABILITY_WITHIN = 1e-6
DAMAGED_RUN = "damaged run folder"
NEWER_RUN = "run folder of a newer release"

EntryRecordWithFiles = tuple[EntryRecord, Mapping[str, FileContent]]
"""An entry's record, and the other files of its folder by their names."""


class PredictionLine(NamedTuple):
    """A line of `predictions.csv`. The fields are its columns."""

    entry: str
    patient: str
    fold: int | str
    """A number, or "external"."""
    label: int
    probability: float
    repeat: int


@dataclass(frozen=True)
class StoredRun:
    """The records that a run's folder holds, and the results that follow from them."""

    path: Path
    cohort: CohortRecord
    entries: Mapping[str, EntryRecord]
    titles: Mapping[str, str] = field(default_factory=dict)
    """By a row's name, what the user wants a report to call it."""

    @classmethod
    def read(cls, path: Path) -> "StoredRun":
        """Reads a run's folder. An entry is left out if its record is damaged, or was made on other data."""
        cohort = _read_cohort(path)
        entries = {}
        for file in sorted(path.glob(f"{ENTRIES}/*/{ENTRY_RECORD}")):
            with suppress(ValueError, LookupError, TypeError):
                stored = read_json(file)
                if stored["fingerprint"] == cohort.fingerprint:
                    entry = without_error_text(read_entry_record(stored, cohort))
                    entries[entry.row.name] = entry
        return cls(path, cohort, entries)

    @cached_property
    def results(self) -> Results:
        results = compute_results(self.cohort, list(self.entries.values()))
        return without_private_thresholds(results, self.cohort)

    @cached_property
    def rows(self) -> list[ScoredRow]:
        """The rows that have an AUC, best first."""
        return self.results.scored_rows

    @property
    def scored_count(self) -> int:
        """The number of scored rows, including those that a report leaves out."""
        return len(self.rows)

    @property
    def pair_count(self) -> int:
        """The number of pairs of scored rows, over which p-values are corrected."""
        return self.scored_count * (self.scored_count - 1) // 2

    @property
    def baseline(self) -> str:
        """What a report calls the row of tumour size."""
        return self.titles.get(BASELINE, BASELINE)

    def stored_name(self, title: str) -> str:
        """The name that the run gave to the row which a report calls `title`."""
        for name, chosen_title in self.titles.items():
            if chosen_title == title:
                return name
        return title

    def scores(self, *, external: bool = False) -> dict[str, Scores]:
        """Each row's scores in cross-validation or, with `external`, on the external patients.

        The rows are in the leaderboard's order, and the patients in that of `cohort.select_patients`.
        """
        return _scores_of((self.entries[row.name] for row in self.rows), external=external)

    def prediction_rows(self, *, external: bool) -> Iterator[PredictionLine]:
        """The lines of `predictions.csv` or, with `external`, of `external_predictions.csv`."""
        for entry, scores in sorted(self.scores(external=external).items()):
            for repeat in range(scores.repeats):
                for row in scores.patient_predictions(repeat):
                    fold = str(EXTERNAL_SPLIT) if external else row.fold
                    yield PredictionLine(entry, row.patient, fold, row.label, row.probability, repeat)

    def association_path(self, key: str) -> Path:
        """The file with the statistics of one set of features. The records list the keys of these files."""
        return self.path / ASSOCIATIONS / f"{key}.json"


class RunFolder:
    """A folder into which one run writes. Creating this object raises InputError unless a run may write there."""

    def __init__(self, path: Path, inputs: Collection[Path] = ()) -> None:
        self.path = path
        self.output = OutputClaim(path, CONTENTS, holds_earlier_output=lambda: bool(_read_cohort(path)), inputs=inputs)
        self.files = TrackedFiles(path)
        self._history: EvaluationHistory | None = None
        """All calls of `add` share this history, so that together they count as one use of the external patients."""

    def lock(self) -> FileLock:
        """The lock to hold while adding entries or drawing the report, since several runs may share the folder."""
        self.path.mkdir(mode=PRIVATE_FOLDER_MODE, parents=True, exist_ok=True)
        return FileLock(self.path / ".lock")

    def add(
        self,
        cohort: CohortRecord,
        entries: Sequence[EntryRecordWithFiles],
        is_stale: Callable[[EntryRecord], bool],
        cache: Path,
    ) -> StoredRun:
        """Adds or replaces entries, each with its files, and returns all that the folder then holds."""
        earlier = self._carry_over_earlier_entries(cohort, cache)
        # An entry that is skipped this time keeps the scored row that it has.
        has_predictions = {name for name, record in earlier.items() if record.predictions}
        added = [
            (record, files)
            for record, files in entries
            if not (record.row.status == "skipped" and record.row.name in has_predictions)
        ]
        new = {record.row.name: record for record, _ in added}
        self._move_aside_what_would_be_lost(earlier, new)

        records = list({**earlier, **new}.values())
        if self._history is None:
            self._history = EvaluationHistory(self.path, cache, cohort.benchmark)
        cohort = _count_scorings(cohort, records, self._history)
        records = [_with_stale_flag(record, stale=is_stale(record)) for record in records]
        self._write_records(cohort, records, added)
        run = StoredRun.read(self.path)
        self.files.update(_tables(run), public=[RESULTS])
        return run

    def _carry_over_earlier_entries(self, cohort: CohortRecord, cache: Path) -> Mapping[str, EntryRecord]:
        """Gives the entries that the folder holds. If they were made on other data, it moves them aside instead."""
        if not (self.path / COHORT).exists():
            return {}
        earlier = StoredRun.read(self.path)
        # The earlier entries may come from a release that did not count what it scored.
        _count_scorings(earlier.cohort, earlier.entries.values(), EvaluationHistory(self.path, cache, cohort.benchmark))
        if earlier.cohort.fingerprint == cohort.fingerprint:
            return earlier.entries
        self.files.move_aside(CONTENTS, "The data, their alignment or the folds have changed, so earlier results")
        return {}

    def _move_aside_what_would_be_lost(
        self, earlier: Mapping[str, EntryRecord], new: Mapping[str, EntryRecord]
    ) -> None:
        """Moves to `earlier/` the folders of entries that are damaged or lose predictions, and the `RESULT_FILES`."""
        folders = {f"{ENTRIES}/{path.name}" for path in self.path.glob(f"{ENTRIES}/*/")}
        damaged = folders - {entry_folder(name) for name in earlier}
        changed = {entry_folder(name) for name in new if _loses_predictions(earlier.get(name), new[name])}
        lost = sorted(damaged | changed)
        if not lost:
            return
        subject = f"The earlier results of {', '.join(Path(folder).name for folder in lost)}"
        if damaged:
            subject += ", of which a record is damaged,"
        self.files.move_aside([*lost, *RESULT_FILES], subject)

    def _write_records(
        self, cohort: CohortRecord, records: Iterable[EntryRecord], added: Iterable[EntryRecordWithFiles]
    ) -> None:
        """Writes the cohort's record, that of every entry, and the other files of the `added` entries."""
        files: dict[str, FileContent] = {COHORT: _record_text(cohort)}
        outdated = []
        for record, entry_files in added:
            folder = entry_folder(record.row.name)
            files |= {f"{folder}/{name}": content for name, content in entry_files.items()}
            outdated += [f"{folder}/{name}" for name in OPTIONAL_FILES]
        for record in records:
            folder = entry_folder(record.row.name)
            files[f"{folder}/{ENTRY_RECORD}"] = _record_text(record, fingerprint=cohort.fingerprint)
        (self.path / ENTRIES).mkdir(exist_ok=True)
        (self.path / ENTRIES).chmod(PRIVATE_FOLDER_MODE)
        self.files.update(files, remove=outdated)


def entry_folder(entry: str) -> str:
    """Where a row's files lie within a run's folder."""
    return f"{ENTRIES}/{entry.replace(':', '@')}"  # Windows drives refuse a colon.


def _scores_of(entries: Iterable[EntryRecord], *, external: bool = False) -> dict[str, Scores]:
    return scores_by_entry((row for entry in entries for row in entry.predictions), external=external)


def _count_scorings(cohort: CohortRecord, entries: Collection[EntryRecord], history: EvaluationHistory) -> CohortRecord:
    """Adds the entries to the history, and gives the cohort with the counts of all that was scored on its patients."""
    fitted = [entry for entry in entries if entry.row.status == "ok" and entry.row.fitted]
    tried = history.record_trials(_scores_of(fitted))
    looks = history.record_external_scoring(external_scores_by_entry(cohort, entries))
    return cohort.model_copy(update={"external_looks": looks, "tried": tried})


def _with_stale_flag(record: EntryRecord, *, stale: bool) -> EntryRecord:
    row = record.row.model_copy(update={"stale": stale})
    return record.model_copy(update={"row": row})


def _loses_predictions(old: EntryRecord | None, new: EntryRecord) -> bool:
    """Whether the new record lacks or changes any prediction of the old one. More repeats lose nothing."""
    if old is None or not old.predictions:
        return False
    if not new.predictions:
        return True
    for external in (False, True):
        old_scores = scores_by_entry(old.predictions, external=external).values()
        new_scores = scores_by_entry(new.predictions, external=external).values()
        for before, after in zip(old_scores, new_scores, strict=True):
            if before.repeats > after.repeats:
                return True
            same_repeats = after.probabilities[: before.repeats]
            if not np.allclose(before.probabilities, same_repeats, rtol=0, atol=SAME_PROBABILITY_WITHIN):
                return True
    return False


def _read_cohort(folder: Path) -> CohortRecord:
    """Reads `cohort.json`. Raises InputError if it is cut short, or comes from a newer release."""
    file = folder / COHORT
    if not file.read_bytes().rstrip().endswith(b"}"):
        message = f"{file} is cut short; move {folder} away, and run its entries again"
        raise InputError(Problem(DAMAGED_RUN, message, file=file))
    stored = read_json(file)
    # Another program's file of this name has no fingerprint, and its `format` says nothing about our releases.
    if stored["fingerprint"] and stored["format"] > FORMAT:
        message = f"{folder} was written by a newer mvi-zoo; upgrade, or choose another --out"
        raise InputError(Problem(NEWER_RUN, message, file=file))
    return CohortRecord.model_validate(stored)


def _record_text(record: Record, **extra_fields: Any) -> str:
    return json_text({"format": FORMAT, **extra_fields, **record.model_dump()})


def _tables(run: StoredRun) -> dict[str, str]:
    """By name, the text of each file that is made from the records."""
    tables = {PATIENTS: patients_table(run.cohort), FOLDS: folds_table(run.cohort, run.scores().values())}
    for name, external in ((PREDICTIONS, False), (EXTERNAL_PREDICTIONS, True)):
        if run.cohort.select_patients(external=external):
            tables[name] = csv_text(PredictionLine._fields, run.prediction_rows(external=external))
    tables[RESULTS] = json_text(run.results.model_dump())
    return tables
