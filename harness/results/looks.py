"""Counts what has been scored on some patients. Trying models until one does well makes them training data."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from harness.files import digest, json_text, read_json, write_file
from harness.results.predictions import Frozen, Scores
from harness.results.schema import Looks, entry_of


@dataclass(frozen=True)
class History:
    """Kept in the output's folder and in the cache, so that another `--out` does not start the count again."""

    folder: Path
    cache: Path
    benchmark: str

    def note_look(self, entries: Mapping[str, Frozen]) -> Looks:
        """At external patients. One that shows only what was seen before does not count."""
        patients = {patient for own in entries.values() for patient in own.scores.patients}
        looks = self._note("looks", patients, {_model(name, own) for name, own in entries.items()})
        return Looks(looks=len(looks), models_scored=len(set[str]().union(*looks)))

    def note_trials(self, rows: Mapping[str, Scores]) -> dict[str, int]:
        """By entry, its cross-validations that differ in name or in predictions. More repeats make no new one."""
        patients = {patient for own in rows.values() for patient in own.patients}
        trials = {f"{entry_of(n)} {digest(n, own.probabilities[0].round(6).tolist())}" for n, own in rows.items()}
        every = set[str]().union(*self._note("trials", patients, trials))
        return dict(sorted(Counter(trial.rpartition(" ")[0] for trial in every).items()))

    def _note(self, kind: str, patients: Collection[str], models: set[str]) -> list[Sequence[str]]:
        """Returns the models that were new each time that any of these patients were scored."""
        if not patients:
            return []
        (self.cache / kind).mkdir(mode=0o700, exist_ok=True)
        paths = (self.cache / kind / f"{digest(self.benchmark)}.json", self.folder / f".{kind}.json")
        with FileLock(paths[0].with_suffix(".lock")):
            every = list({digest(look): look for path in paths for look in _read(path)}.values())
            earlier = [models for who, models in every if not set(who).isdisjoint(patients)]
            new = [sorted(unseen)] if (unseen := models.difference(*earlier)) else []
            for path in paths:
                write_file(path, json_text([*every, *([sorted(patients), own] for own in new)]))
        return [*earlier, *new]


def _model(name: str, entry: Frozen) -> str:
    """Another threshold is another model, where it changes who is called positive."""
    probabilities = entry.scores.probabilities
    called = None if entry.threshold is None else (probabilities >= entry.threshold).tolist()
    return digest(name, probabilities.round(6).tolist(), called)


def _read(path: Path) -> list[tuple[Sequence[str], Sequence[str]]]:
    """Each look's patients and new models. Where one of the two lists is lost, the other still counts."""
    with suppress(OSError, ValueError, TypeError):
        return [(patients, models) for patients, models in read_json(path)]
    return []
