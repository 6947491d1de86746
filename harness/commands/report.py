"""The `report` command: draws a run's report again, with chosen entries and new names. Nothing is trained."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.config import did_you_mean
from harness.errors import InputError
from harness.events import activity
from harness.files import read_json
from harness.problems import Problem
from harness.report import files as report_files
from harness.results.folder import COHORT, EXPORTS, PAGE, RunFolder, StoredRun
from harness.results.output import OutputClaim
from harness.results.view import View

NOT_A_RUN = "not a run"


@activity("Reading the run")
def report(
    folder: Path,
    entries: Sequence[str] = (),
    names: Sequence[str] = (),
    formats: Collection[str] = (),
    out: Path | None = None,
) -> Path:
    """Draws the report of the run in `folder`, and returns the path of its page.

    `entries` are the rows to show, or else all. Each of `names` is `OLD=NEW`, for an entry or a column. Each figure
    is also saved in `formats`.
    """
    require_run_folder(folder)
    if out and out.resolve() != folder.resolve():
        _claim_report_folder(out)
    with RunFolder(folder).lock():
        run = StoredRun.read(folder)
        old_names = _names_in(run) if names else set()
        new_names, name_problems = _read_new_names(names, old_names)
        problems = [*_unknown_entries(entries, run), *name_problems, *_repeated_names(old_names, new_names)]
        if problems:
            raise InputError(problems)
        view = View.from_run(run, entries or run.entries, new_names)
        return report_files.draw_view_report(view, out or folder, formats)


def require_run_folder(folder: Path) -> None:
    if not (folder / COHORT).is_file():
        raise InputError(Problem(NOT_A_RUN, f"{folder}: not a run's folder, for it has no {COHORT}", file=folder))


def _claim_report_folder(out: Path) -> None:
    """Makes the folder. Raises `InputError` if it holds the report of another run or evaluation."""

    def holds_only_a_report() -> bool:
        has_results = any(out.glob("*.json"))
        return (out / EXPORTS / report_files.STAMP_FILE).is_file() and not has_results

    OutputClaim(out, (PAGE, EXPORTS), holds_only_a_report)  # The constructor checks that these may be written.
    out.mkdir(parents=True, exist_ok=True)


def _unknown_entries(entries: Sequence[str], run: StoredRun) -> list[str]:
    unknown = [entry for entry in entries if entry not in run.entries]
    return [f"the run has no entry {entry!r}{did_you_mean(entry, run.entries)}" for entry in unknown]


def _names_in(run: StoredRun) -> set[str]:
    """All that a user can rename: the run's entries, clinical columns, survival endpoints and features."""
    names = {*run.entries, *run.cohort.patients[0].clinical, *run.cohort.endpoints}
    feature_sets = set(run.cohort.feature_sets)
    for entry in run.entries.values():
        feature_sets.update(entry.feature_sets)
        names.update(importance.name for importance in entry.importance)
        if entry.final_model:
            formula = entry.final_model.formula
            names.update(term.column for term in (*formula.terms, *formula.inputs()))
    for feature_set in feature_sets:
        with suppress(FileNotFoundError):  # A run without a report has not tested its features.
            names.update(read_json(run.association_path(feature_set)))
    return names


def _read_new_names(options: Sequence[str], old_names: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Reads the `--name OLD=NEW` options. Gives the new names by old name, and a message for each unreadable option."""
    new_names = {}
    problems = []
    for option in options:
        if renaming := _split_renaming(option, old_names):
            old_name, new_name = renaming
            new_names[old_name] = new_name
        else:
            hint = did_you_mean(option.partition("=")[0], old_names)
            problems.append(f"--name {option!r}: write OLD=NEW, where OLD is an entry or a column of this run{hint}")
    return new_names, problems


def _split_renaming(option: str, old_names: Collection[str]) -> tuple[str, str] | None:
    """Splits `OLD=NEW` into its two names. Gives None if OLD is unknown or NEW is empty.

    Either name may hold an equals sign of its own, so the longest old name that the run has is taken.
    """
    equals_signs = [position for position, character in enumerate(option) if character == "="]
    for position in reversed(equals_signs):
        old_name = option[:position].strip()
        new_name = option[position + 1 :].strip()
        if old_name in old_names and new_name:
            return old_name, new_name
    return None


def _repeated_names(old_names: Collection[str], new_names: Mapping[str, str]) -> list[str]:
    uses = Counter(new_names.get(name, name) for name in old_names)
    return [f"two things would be called {name!r}" for name, times in uses.items() if times > 1]
