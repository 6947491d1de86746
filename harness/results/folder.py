"""A run's folder: its records, and the tables made from them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from harness.errors import InputError
from harness.files import FileContent, csv_text, json_text, read_json
from harness.results.compute import compute_results, external_scores_by_entry
from harness.results.digests import OwnFiles
from harness.results.evaluation_history import EvaluationHistory
from harness.results.output import Output
from harness.results.predictions import EXTERNAL, Scores, scores_by_entry
from harness.results.records import FORMAT, CohortRecord, EntryRecord, read_entry_record
from harness.results.schema import BASELINE, Record, Results, ScoredRow
from harness.results.withheld import without_error_text, without_private_thresholds

COHORT, RESULTS, LEADERBOARD, REGISTRATION = "cohort.json", "results.json", "leaderboard.md", "registration.csv"
PAGE, EXPORTS, ASSOCIATIONS = "report.html", "report_files", "associations"
PREDICTIONS = {False: "predictions.csv", True: "external_predictions.csv"}
FIGURES = (RESULTS, LEADERBOARD, *PREDICTIONS.values())
CONTENTS = (*FIGURES, ASSOCIATIONS, EXPORTS, PAGE, REGISTRATION, "entries", "folds.csv", "patients.csv", COHORT)
LOG = "log.txt"
OPTIONAL_FILES = (LOG, "explanations.csv")
"""Those of an entry's folder that a new run may not have."""
EntryRecordWithFiles = tuple[EntryRecord, Mapping[str, FileContent]]
"""With the files of the entry's folder."""


@dataclass(frozen=True)
class StoredRun:
    """What a folder holds."""

    path: Path
    cohort: CohortRecord
    entries: Mapping[str, EntryRecord]
    titles: Mapping[str, str] = field(default_factory=dict)
    """The user's own names, for a report."""

    @classmethod
    def read(cls, path: Path) -> "StoredRun":
        """Without the entries whose record is damaged."""
        cohort, entries = _read_cohort(path), []
        for file in sorted(path.glob("entries/*/entry.json")):
            with suppress(ValueError, LookupError, TypeError):
                if (stored := read_json(file))["fingerprint"] == cohort.fingerprint:
                    entries.append(without_error_text(read_entry_record(stored, cohort)))
        return cls(path, cohort, {entry.row.name: entry for entry in entries})

    @cached_property
    def results(self) -> Results:
        results = compute_results(self.cohort, list(self.entries.values()))
        return without_private_thresholds(results, self.cohort)

    @cached_property
    def rows(self) -> list[ScoredRow]:
        return self.results.scored

    @property
    def scored(self) -> int:
        """The number of rows, those that a report leaves out included."""
        return len(self.rows)

    @property
    def pairs(self) -> int:
        return self.scored * (self.scored - 1) // 2

    @property
    def baseline(self) -> str:
        return self.titles.get(BASELINE, BASELINE)

    def own_name(self, title: str) -> str:
        """The name that the run gave to a row, which a report may call otherwise."""
        return next((name for name, own in self.titles.items() if own == title), title)

    def scores(self, *, external: bool = False) -> dict[str, Scores]:
        """Best first, by cross-validation. Each has the patients in the order of `cohort.group`."""
        return scores_by_entry((p for row in self.rows for p in self.entries[row.name].predictions), external=external)

    def prediction_rows(self, *, external: bool) -> Iterator[tuple[str, str, int | str, int, float, int]]:
        """Entry, patient, fold, label, probability and repeat."""
        for entry, scores in sorted(self.scores(external=external).items()):
            for repeat in range(scores.repeats):
                for patient, fold, label, probability in scores.rows(repeat):
                    yield entry, patient, EXTERNAL if external else fold, label, probability, repeat

    def association_path(self, key: str) -> Path:
        return self.path / ASSOCIATIONS / f"{key}.json"


class RunFolder:
    """Making one checks that a run may write there."""

    def __init__(self, path: Path, inputs: Collection[Path] = ()) -> None:
        self.path, self.output = path, Output(path, CONTENTS, lambda: bool(_read_cohort(path)), inputs)
        self.files = OwnFiles(path)

    def lock(self) -> FileLock:
        """To be held while adding and drawing: several runs may share the folder."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.path / ".lock")

    def add(
        self,
        cohort: CohortRecord,
        entries: Sequence[EntryRecordWithFiles],
        is_stale: Callable[[EntryRecord], bool],
        cache: Path,
    ) -> StoredRun:
        """Adds or replaces entries, each with its files, and returns all that the folder then holds."""
        records, history = {}, EvaluationHistory(self.path, cache, cohort.benchmark)
        if (self.path / COHORT).exists():
            earlier = StoredRun.read(self.path)
            _counted(earlier.cohort, earlier.entries.values(), history)  # An earlier release did not count.
            if earlier.cohort.fingerprint == cohort.fingerprint:
                records = dict(earlier.entries)
            else:
                what = "The data, their alignment or the folds have changed, so earlier results"
                self.files.move_aside(CONTENTS, what)
        # An entry that is skipped this time keeps the row that it has.
        scored = {name for name, entry in records.items() if entry.predictions}
        entries = [(new, files) for new, files in entries if new.row.status != "skipped" or new.row.name not in scored]
        shown = records | {new.row.name: new for new, _ in entries}
        self._move_aside_what_would_be_lost(records, [new for new, _ in entries])
        written: dict[str, FileContent] = {COHORT: _record_text(_counted(cohort, shown.values(), history))}
        outdated = []
        for entry, files in entries:
            folder = entry_folder(entry.row.name)
            written |= {f"{folder}/{name}": content for name, content in files.items()}
            outdated += [f"{folder}/{name}" for name in OPTIONAL_FILES]
        for name, entry in shown.items():
            marked = entry.model_copy(update={"row": entry.row.model_copy(update={"stale": is_stale(entry)})})
            written[f"{entry_folder(name)}/entry.json"] = _record_text(marked, fingerprint=cohort.fingerprint)
        (self.path / "entries").mkdir(exist_ok=True)
        (self.path / "entries").chmod(0o700)
        self.files.update(written, remove=outdated)
        run = StoredRun.read(self.path)
        self.files.update(_tables(run), public=[RESULTS])
        return run

    def _move_aside_what_would_be_lost(self, records: Mapping[str, EntryRecord], new: Sequence[EntryRecord]) -> None:
        folders = {f"entries/{path.name}" for path in self.path.glob("entries/*/")}
        damaged = folders - set(map(entry_folder, records))
        replaced = {entry_folder(entry.row.name) for entry in new if _would_be_lost(records.get(entry.row.name), entry)}
        if not (lost := sorted(damaged | replaced)):
            return
        what = f"The earlier results of {', '.join(Path(folder).name for folder in lost)}"
        if damaged:
            what += ", of which a record is damaged,"
        self.files.move_aside([*lost, *FIGURES], what)


def entry_folder(entry: str) -> str:
    """Within a run's folder."""
    return f"entries/{entry.replace(':', '@')}"  # Windows drives refuse a colon.


def _counted(cohort: CohortRecord, entries: Collection[EntryRecord], history: EvaluationHistory) -> CohortRecord:
    """With the counts of all that has been scored on its patients, these entries included."""
    fitted = (entry for entry in entries if entry.row.status == "ok" and entry.row.fitted)
    tried = history.note_trials(scores_by_entry(row for entry in fitted for row in entry.predictions))
    looks = history.note_look(external_scores_by_entry(cohort, entries))
    return cohort.model_copy(update={"external_looks": looks, "tried": tried})


def _would_be_lost(old: EntryRecord | None, new: EntryRecord) -> bool:
    if not (old and old.predictions and new.predictions):
        return bool(old and old.predictions)
    for external in (False, True):
        before, after = (list(scores_by_entry(own.predictions, external=external).values()) for own in (old, new))
        for was, now in zip(before, after, strict=True):
            kept = now.probabilities[: was.repeats]
            if was.repeats > now.repeats or not np.allclose(was.probabilities, kept, rtol=0, atol=1e-6):
                return True
    return False


def _read_cohort(folder: Path) -> CohortRecord:
    if (folder / COHORT).read_bytes().rstrip()[-1:] != b"}":
        raise InputError(f"{folder / COHORT} is cut short; move {folder} away, and run its entries again")
    stored = read_json(folder / COHORT)
    if stored["fingerprint"] and stored["format"] > FORMAT:
        raise InputError(f"{folder} was written by a newer mvi-zoo; upgrade, or choose another --out")
    return CohortRecord.model_validate(stored)


def _record_text(record: Record, **more: Any) -> str:
    return json_text({"format": FORMAT, **more, **record.model_dump()})


def _folds(run: StoredRun) -> Iterator[tuple[str, object, int]]:
    """The benchmark's repeats, or an earlier run's where that had more."""
    patients, dealt = run.cohort.group(external=False), [run.cohort.folds, *(s.folds for s in run.scores().values())]
    for repeat, folds in enumerate(max(dealt, key=len).tolist()):
        yield from ((p.patient, fold, repeat) for p, fold in zip(patients, folds, strict=True))


def _tables(run: StoredRun) -> dict[str, str]:
    patients, described = run.cohort.patients, ["patient", "site", "lesions", "volume_ml"]
    titles = [*described, *(f"clinical_{name}" if name in described else name for name in patients[0].clinical)]
    values = ([*map(dict(p).get, described), *p.clinical.values()] for p in patients)
    tables = {"patients.csv": csv_text(titles, values)}
    tables["folds.csv"] = csv_text(["patient", "fold", "repeat"], _folds(run))
    for external, name in PREDICTIONS.items():
        if run.cohort.group(external=external):
            rows = run.prediction_rows(external=external)
            tables[name] = csv_text(["entry", "patient", "fold", "label", "probability", "repeat"], rows)
    return tables | {RESULTS: json_text(run.results.model_dump())}
