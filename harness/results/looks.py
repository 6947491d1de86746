"""Counts the looks at external patients. Trying models on them until one does well makes them training data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from harness.files import digest, json_text, read_json, write_file
from harness.results.predictions import Frozen
from harness.results.schema import Looks

LOOKS = ".looks.json"


def shared_list(cache: Path, benchmark: str) -> Path:
    """One for all the folders that share a cache, so that another `--out` does not start the count again."""
    (cache / "looks").mkdir(mode=0o700, exist_ok=True)
    return cache / "looks" / f"{digest(benchmark)}.json"


def note_look(folder: Path, shared: Path, entries: Mapping[str, Frozen]) -> Looks:
    """Adds a look unless it shows only what was seen before. Counts the looks at any of these patients."""
    patients = sorted({patient for own in entries.values() for patient in own.scores.patients})
    if not patients:
        return Looks()
    models = {_model(name, own) for name, own in entries.items()}
    with FileLock(shared.with_suffix(".lock")):
        every = list({digest(look): look for path in (shared, folder / LOOKS) for look in _read(path)}.values())
        earlier = [models for who, models in every if not set(who).isdisjoint(patients)]
        new = [sorted(unseen)] if (unseen := models.difference(*earlier)) else []
        for path in (shared, folder / LOOKS):
            write_file(path, json_text([*every, *([patients, own] for own in new)]))
    return Looks(looks=len(earlier + new), models_scored=len(models.union(*earlier)))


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
