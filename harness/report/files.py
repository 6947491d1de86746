"""Keeps the report's files in a folder of results up to date. They either show the present results, or are absent."""

import os
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from harness.events import activity, report_failure
from harness.files import PRIVATE_FOLDER_MODE, ROOT, FileContent, digest, file_digest, json_text, write_file
from harness.report.document import page
from harness.results.folder import ASSOCIATIONS, COHORT, ENTRIES, ENTRY_RECORD, EXPORTS, PAGE, StoredRun
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation
from harness.results.tracked_files import TrackedFiles

STAMP_FILE = ".drawn-from"
"""The file among the exports that holds a digest of all that the report was drawn from."""
VIEW_STAMP = "a view"
"""The stamp of a report of only some entries. It equals no digest, so a later run in that folder draws a new report."""
REPORT_VARIABLE = "MVI_ZOO_REPORT"
"""The environment variable that can turn reports off."""
DRAWING_CODE = (
    "report/**/*.py",
    "report/**/*.html",
    "report/**/*.jinja",
    "report/**/*.csv",
    "stats/**/*.py",
    "results/**/*.py",
    "privacy.py",
)
"""The files under `harness` that decide what a report says."""

DrawPage = Callable[[Path], str]
"""Writes a report's figures and tables into the folder that it is given, and returns the page's HTML."""


def is_wanted(asked: bool | None) -> bool:
    """Whether to draw a report: as the caller `asked`, or else unless the environment turns reports off."""
    if asked is not None:
        return asked
    setting = os.environ.get(REPORT_VARIABLE, "").strip().lower()
    return setting not in ("0", "no", "false", "off")


def refresh_run_report(
    run: StoredRun,
    feature_statistics: Mapping[str, Callable[[], Any]],
    wanted: bool | None,
    log: Path,
    tracked_files: TrackedFiles | None = None,
) -> Path | None:
    """Brings a run's report up to date. Returns the page's path, or None if none is wanted or drawing failed.

    `feature_statistics` has, by key, a function that computes the statistics of a set of features. These are stored
    even where no report is wanted, since a later report could not compute them.
    """
    tracked_files = tracked_files or TrackedFiles(run.path)
    sources = _run_sources(run, feature_statistics, tracked_files)
    return _refresh(tracked_files, sources, partial(page.run_page, run), wanted, log)


def draw_view_report(view: StoredRun, folder: Path, formats: Collection[str]) -> Path:
    """Draws the report of some of a run's entries into `folder`, whatever is there. Returns the page's path."""
    _draw(TrackedFiles(folder), VIEW_STAMP, partial(page.run_page, view, formats=formats))
    return folder / PAGE


def refresh_evaluation_report(
    folder: Path,
    results: Evaluation,
    cohort: CohortRecord,
    scores: Mapping[str, Scores],
    wanted: bool | None,
    log: Path,
) -> Path | None:
    """Brings an evaluation's report up to date. Returns the page's path, or None as `refresh_run_report` does."""
    sources = [results.model_dump_json(), cohort.model_dump_json()]
    return _refresh(TrackedFiles(folder), sources, partial(page.evaluation_page, results, cohort, scores), wanted, log)


def _run_sources(
    run: StoredRun, feature_statistics: Mapping[str, Callable[[], Any]], tracked_files: TrackedFiles
) -> Iterator[Path]:
    """Stores the features' statistics that are missing, and then gives the files that a run's report is drawn from.

    It is a generator, so its code runs inside `_refresh`. An error there loses the report, but does not stop the run.
    """
    for key, compute_statistics in feature_statistics.items():
        path = run.association_path(key)
        if not path.exists():
            path.parent.mkdir(mode=PRIVATE_FOLDER_MODE, exist_ok=True)
            tracked_files.update({f"{ASSOCIATIONS}/{path.name}": json_text(compute_statistics())})
    for pattern in (COHORT, f"{ENTRIES}/*/{ENTRY_RECORD}", f"{ASSOCIATIONS}/*.json"):
        yield from run.path.glob(pattern)


def _refresh(
    tracked_files: TrackedFiles, sources: Iterable[Path | str], draw_page: DrawPage, wanted: bool | None, log: Path
) -> Path | None:
    """Removes a report that was drawn from other `sources`, and draws a new one if that is wanted.

    The results have already been saved, so an error is reported and not raised.
    """
    wanted = is_wanted(wanted)
    try:
        stamp = _stamp(sources)
        if not _is_current(tracked_files, stamp):
            _remove_report(tracked_files)
            if wanted:
                _draw(tracked_files, stamp, draw_page)
    except Exception as error:
        _remove_report(tracked_files)
        write_file(log, traceback.format_exc())
        report_failure(f"The results are saved, but the report could not be drawn: {error!r} (log: {log})")
        return None
    return tracked_files.folder / PAGE if wanted else None


def _stamp(sources: Iterable[Path | str]) -> str:
    """Gives a digest of the report's sources and of the code that draws it. So an upgrade draws the report again."""
    code_files = [path for pattern in DRAWING_CODE for path in (ROOT / "harness").glob(pattern)]
    return digest(sorted(file_digest(content) for content in [*code_files, *sources]))


def _stamp_file_lines(folder: Path) -> list[str]:
    """Reads the stamp's file. Earlier releases wrote a further line for each exported file, beginning with its name."""
    path = folder / EXPORTS / STAMP_FILE
    if not path.is_file():
        return []
    return path.read_text(encoding="utf-8", errors="replace").splitlines()


def _report_file_names(tracked_files: TrackedFiles) -> list[str]:
    """Lists the files of the report that is there, without those that the user has put beside its figures."""
    names = {PAGE} | {name for name in tracked_files.stored_digests() if name.startswith(f"{EXPORTS}/")}
    if stamp_lines := _stamp_file_lines(tracked_files.folder):
        names.add(f"{EXPORTS}/{STAMP_FILE}")
        exported_by_earlier_release = {line.partition(" ")[0] for line in stamp_lines[1:]}
        present = {path.name for path in (tracked_files.folder / EXPORTS).iterdir()}
        names |= {f"{EXPORTS}/{name}" for name in exported_by_earlier_release & present}
    return sorted(names)


def _is_current(tracked_files: TrackedFiles, stamp: str) -> bool:
    """Whether the report that is there has this stamp, and lacks none of its files."""
    is_complete = all((tracked_files.folder / name).exists() for name in _report_file_names(tracked_files))
    return is_complete and _stamp_file_lines(tracked_files.folder) == [stamp]


def _remove_report(tracked_files: TrackedFiles) -> None:
    tracked_files.update({}, remove=_report_file_names(tracked_files))
    exports = tracked_files.folder / EXPORTS
    if exports.is_dir() and not exports.is_symlink() and not any(exports.iterdir()):
        exports.rmdir()


@activity("Drawing the report")
def _draw(tracked_files: TrackedFiles, stamp: str, draw_page: DrawPage) -> None:
    """Draws into a draft folder, and replaces the report only when the draft is complete."""
    with tempfile.TemporaryDirectory(dir=tracked_files.folder, prefix=".draft-") as draft_name:
        draft = Path(draft_name)
        files: dict[str, FileContent] = {PAGE: draw_page(draft)}
        for path in sorted(draft.iterdir()):
            files[f"{EXPORTS}/{path.name}"] = path
        files[f"{EXPORTS}/{STAMP_FILE}"] = stamp
        tracked_files.update(files, remove=_report_file_names(tracked_files), public=files)
