"""Counts how often models have been scored on the same patients.

If models are tried until one does well, those patients have in effect become training data.

There are two counts. "Looks" are the times that external patients have been scored, and "trials" are the versions and
settings of an entry that have been cross-validated.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from harness.files import PRIVATE_FOLDER_MODE, digest, json_text, read_json, write_file
from harness.names import RowName
from harness.privacy import pseudonym
from harness.results.predictions import ExternalScores, Scores
from harness.results.schema import EvaluationCounts

LOOKS = "looks"
TRIALS = "trials"
DIGEST_LENGTH = 32
CACHED_FILE_PATTERN = "[0-9a-f]" * DIGEST_LENGTH + ".json"
FORMAT = 2
"""A file of format 1 is a bare list, and has the patients' ids in place of pseudonyms."""
DECIMALS = 6
"""Predictions that agree to this many decimals come from the same model."""


class Scoring(NamedTuple):
    """One occasion on which new models were scored."""

    pseudonyms: Sequence[str]
    """The pseudonyms of the patients who were scored."""
    models: Sequence[str]
    """A key for each model that had not been scored on any of them before."""


@dataclass(frozen=True)
class EvaluationHistory:
    """The counts of one benchmark.

    They are kept both in the output's folder and in the cache, so that another `--out` does not reset them.
    """

    folder: Path
    cache: Path
    benchmark: str
    _recorded: dict[str, Scoring] = field(default_factory=dict, init=False)
    """By kind, the occasion that this object has recorded. Models that it records later join that occasion."""

    def record_external_scoring(self, entries: Mapping[str, ExternalScores]) -> EvaluationCounts:
        """Records that external patients were scored, and gives the counts so far.

        It does not count as a look if all these models have been scored on them before.
        """
        patients = _patients_of(entry.scores for entry in entries.values())
        models = {_model_key(name, entry) for name, entry in entries.items()}
        looks = self._record(LOOKS, patients, models)
        return EvaluationCounts(looks=len(looks), models_scored=len(_models_of(looks)))

    def record_trials(self, rows: Mapping[str, Scores]) -> dict[str, int]:
        """Records these cross-validations, and gives each entry's number of trials so far.

        A trial is new if its row's name or its predictions are new. Adding repeats does not make a new trial.
        """
        trials = {_trial_key(name, scores) for name, scores in rows.items()}
        all_trials = _models_of(self._record(TRIALS, _patients_of(rows.values()), trials))
        trials_by_entry = Counter(_entry_of_trial(trial) for trial in all_trials)
        return dict(sorted(trials_by_entry.items()))

    def _record(self, kind: str, patients: Collection[str], models: set[str]) -> list[Scoring]:
        """Adds the models that are new to these patients, and gives every occasion on which any of them was scored.

        `kind` is `LOOKS` or `TRIALS`. Each kind has its own files.
        """
        if not patients:
            return []
        (self.cache / kind).mkdir(mode=PRIVATE_FOLDER_MODE, exist_ok=True)
        cached_file = self.cache / kind / f"{digest(self.benchmark)}.json"
        files = (cached_file, self.folder / f".{kind}.json")
        pseudonyms = _pseudonyms(patients)
        with _lock(cached_file):
            history = _read_merged(files)
            if new_models := models - _models_of(_occasions_with(pseudonyms, history)):
                occasion_so_far = self._recorded.get(kind)
                if occasion_so_far and occasion_so_far in history:
                    history.remove(occasion_so_far)
                    new_models.update(occasion_so_far.models)
                self._recorded[kind] = Scoring(pseudonyms, sorted(new_models))
                history.append(self._recorded[kind])
            for file in files:
                _write(file, history)
        return _occasions_with(pseudonyms, history)


def remove_ids(cache: Path) -> None:
    """Replaces the patients' ids by pseudonyms in the counts that an earlier release left in a cache."""
    for kind in (LOOKS, TRIALS):
        for file in (cache / kind).glob(CACHED_FILE_PATTERN):
            with _lock(file):
                _write(file, _read(file))


def _model_key(name: str, entry: ExternalScores) -> str:
    """Identifies a model by its name, its probabilities, and which patients its threshold calls positive."""
    probabilities = entry.scores.probabilities
    calls = None if entry.threshold is None else (probabilities >= entry.threshold).tolist()
    return digest(name, probabilities.round(DECIMALS).tolist(), calls)


def _trial_key(name: str, scores: Scores) -> str:
    """Identifies a trial by its entry and, after a space, a digest of its row's name and its first repeat."""
    first_repeat = scores.probabilities[0].round(DECIMALS).tolist()
    return f"{RowName.parse(name).family} {digest(name, first_repeat)}"


def _entry_of_trial(trial_key: str) -> str:
    entry, _, _ = trial_key.rpartition(" ")
    return entry


def _patients_of(all_scores: Iterable[Scores]) -> set[str]:
    return {patient for scores in all_scores for patient in scores.patients}


def _models_of(history: Iterable[Scoring]) -> set[str]:
    return {model for scoring in history for model in scoring.models}


def _occasions_with(pseudonyms: Collection[str], history: Iterable[Scoring]) -> list[Scoring]:
    """The occasions on which any of these patients was scored."""
    patients = set(pseudonyms)
    return [scoring for scoring in history if not patients.isdisjoint(scoring.pseudonyms)]


def _pseudonyms(patients: Collection[str]) -> list[str]:
    return sorted(pseudonym(patient) for patient in patients)


def _lock(file: Path) -> FileLock:
    return FileLock(file.with_suffix(".lock"))


def _read_merged(files: Iterable[Path]) -> list[Scoring]:
    """The occasions that any of the files lists, each once."""
    by_digest = {digest(scoring): scoring for file in files for scoring in _read(file)}
    return list(by_digest.values())


def _read(file: Path) -> list[Scoring]:
    """Reads the occasions in one file. A missing or damaged file gives none; the history has a second copy."""
    try:
        stored = read_json(file)
        if isinstance(stored, list):
            return [Scoring(_pseudonyms(patients), models) for patients, models in stored]
        return [Scoring(pseudonyms, models) for pseudonyms, models in stored["looks"]]
    except (OSError, ValueError, TypeError, LookupError):
        return []


def _write(file: Path, history: Sequence[Scoring]) -> None:
    write_file(file, json_text({"format": FORMAT, "looks": history}))
