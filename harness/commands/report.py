"""The `report` command: a run's report again, for chosen entries and under the user's names. Nothing is trained."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from harness.config import did_you_mean
from harness.errors import InputError
from harness.events import activity
from harness.files import read_json
from harness.report import files
from harness.results.folder import COHORT, EXPORTS, PAGE, RunFolder, StoredRun
from harness.results.output import Output
from harness.results.view import View


@activity("Reading the run")
def report(
    folder: Path,
    entries: Sequence[str] = (),
    names: Sequence[str] = (),
    formats: Collection[str] = (),
    out: Path | None = None,
) -> Path:
    """Each of `names` is `OLD=NEW`. Returns the page."""
    if not (folder / COHORT).is_file():
        raise InputError(f"{folder}: not a run's folder, for it has no {COHORT}")
    if out and out.resolve() != folder.resolve():
        Output(out, (PAGE, EXPORTS), lambda: _is_a_report(out))
        out.mkdir(parents=True, exist_ok=True)
    with RunFolder(folder).lock():
        run = StoredRun.read(folder)
        problems = [
            f"the run has no entry {own!r}{did_you_mean(own, run.entries)}" for own in entries if own not in run.entries
        ]
        known = _nameable(run) if names else set()
        titles = _titles(names, known, problems)
        called = Counter(titles.get(name, name) for name in known)
        if problems := [*problems, *(f"two things would be called {own!r}" for own in called if called[own] > 1)]:
            raise InputError(problems)
        return files.of_view(View.of(run, entries or run.entries, titles), out or folder, formats)


def _is_a_report(folder: Path) -> bool:
    """Of this command, and not that of another run or evaluation."""
    return (folder / EXPORTS / files.STAMP).is_file() and not any(folder.glob("*.json"))


def _nameable(run: StoredRun) -> set[str]:
    known = {*run.entries, *run.cohort.patients[0].clinical, *run.cohort.endpoints}
    for entry in run.entries.values():
        known |= {own.name for own in entry.importance}
        if model := entry.final_model:
            known |= {term.column for term in (*model.formula.terms, *model.formula.inputs())}
    for key in {*run.cohort.feature_sets, *(key for entry in run.entries.values() for key in entry.feature_sets)}:
        with suppress(FileNotFoundError):
            known |= read_json(run.association_path(key)).keys()
    return known


def _titles(names: Sequence[str], known: Collection[str], problems: list[str]) -> dict[str, str]:
    """Either side may hold an equals sign of its own."""
    titles: dict[str, str] = {}
    for name in names:
        halves = [(name[:at].strip(), name[at + 1 :].strip()) for at, letter in enumerate(name) if letter == "="]
        if found := [(old, new) for old, new in halves if old in known and new]:
            titles.update(found[-1:])
        else:
            hint = did_you_mean(name.partition("=")[0], known)
            problems.append(f"--name {name!r}: write OLD=NEW, where OLD is an entry or a column of this run{hint}")
    return titles
