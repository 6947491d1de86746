"""Counts what has been scored on some patients. Trying models until one does well makes them training data."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from harness.files import digest, json_text, read_json, write_file
from harness.privacy import pseudonym
from harness.results.predictions import ExternalScores, Scores
from harness.results.schema import EvaluationCounts, entry_of

LOOKS, TRIALS = "looks", "trials"
DIGEST_NAMES = "[0-9a-f]" * 32 + ".json"
FORMAT = 2
"""Format 1 was a bare list, with the patients' ids."""
Look = tuple[Sequence[str], Sequence[str]]
"""The pseudonyms of the patients, and the models that were new."""


@dataclass(frozen=True)
class EvaluationHistory:
    """Kept in the output's folder and in the cache, so that another `--out` does not start the count again."""

    folder: Path
    cache: Path
    benchmark: str

    def note_look(self, entries: Mapping[str, ExternalScores]) -> EvaluationCounts:
        """At external patients. One that shows only what was seen before does not count."""
        patients = {patient for own in entries.values() for patient in own.scores.patients}
        looks = self._note(LOOKS, patients, {_model(name, own) for name, own in entries.items()})
        return EvaluationCounts(looks=len(looks), models_scored=len(set[str]().union(*looks)))

    def note_trials(self, rows: Mapping[str, Scores]) -> dict[str, int]:
        """By entry, its cross-validations that differ in name or in predictions. More repeats make no new one."""
        patients = {patient for own in rows.values() for patient in own.patients}
        trials = {f"{entry_of(n)} {digest(n, own.probabilities[0].round(6).tolist())}" for n, own in rows.items()}
        every = set[str]().union(*self._note(TRIALS, patients, trials))
        return dict(sorted(Counter(trial.rpartition(" ")[0] for trial in every).items()))

    def _note(self, kind: str, patients: Collection[str], models: set[str]) -> list[Sequence[str]]:
        """Returns the models that were new each time that any of these patients were scored."""
        if not patients:
            return []
        (self.cache / kind).mkdir(mode=0o700, exist_ok=True)
        paths = (self.cache / kind / f"{digest(self.benchmark)}.json", self.folder / f".{kind}.json")
        pseudonyms = _pseudonyms(patients)
        with _lock(paths[0]):
            every = list({digest(look): look for path in paths for look in _read(path)}.values())
            earlier = [models for who, models in every if not set(who).isdisjoint(pseudonyms)]
            new = [sorted(unseen)] if (unseen := models.difference(*earlier)) else []
            for path in paths:
                _write(path, [*every, *((pseudonyms, models) for models in new)])
        return [*earlier, *new]


def remove_ids(cache: Path) -> None:
    """From the counts that an earlier release left in a cache. They go on counting."""
    for kind in (LOOKS, TRIALS):
        for path in (cache / kind).glob(DIGEST_NAMES):
            with _lock(path):
                _write(path, _read(path))


def _model(name: str, entry: ExternalScores) -> str:
    """Another threshold is another model, where it changes who is called positive."""
    probabilities = entry.scores.probabilities
    called = None if entry.threshold is None else (probabilities >= entry.threshold).tolist()
    return digest(name, probabilities.round(6).tolist(), called)


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"))


def _pseudonyms(patients: Collection[str]) -> list[str]:
    return sorted(map(pseudonym, patients))


def _read(path: Path) -> list[Look]:
    """Where one of the two lists is lost, the other still counts."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        stored = read_json(path)
        if isinstance(stored, list):
            return [(_pseudonyms(patients), models) for patients, models in stored]
        return [(pseudonyms, models) for pseudonyms, models in stored["looks"]]
    return []


def _write(path: Path, looks: Sequence[Look]) -> None:
    write_file(path, json_text({"format": FORMAT, "looks": looks}))
