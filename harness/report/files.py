"""The report's files in a folder of results. They are either drawn from the present figures, or absent."""

import os
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.events import activity, report_failure
from harness.files import ROOT, FileContent, digest, file_digest, json_text, write_file
from harness.results.digests import OwnFiles
from harness.results.folder import ASSOCIATIONS, COHORT, EXPORTS, PAGE, StoredRun
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation

STAMP, SWITCH = ".drawn-from", "MVI_ZOO_REPORT"


def is_wanted(asked: bool | None) -> bool:
    return os.environ.get(SWITCH, "").strip().lower() not in ("0", "no", "false", "off") if asked is None else asked


def of_run(
    run: StoredRun,
    features: Mapping[str, Callable[[], Any]],
    wanted: bool | None,
    log: Path,
    own_files: OwnFiles | None = None,
) -> Path | None:
    """`features` are tested even where no report is wanted, since a later one could not."""
    folder = own_files or OwnFiles(run.path)

    def sources() -> Iterable[Path]:
        for key, test in features.items():
            if not (path := run.association_path(key)).exists():
                path.parent.mkdir(mode=0o700, exist_ok=True)
                folder.update({f"{ASSOCIATIONS}/{path.name}": json_text(test())})
        for pattern in (COHORT, "entries/*/entry.json", f"{ASSOCIATIONS}/*.json"):
            yield from run.path.glob(pattern)

    def draw(exports: Path) -> str:
        from harness.report.document.page import run_page  # matplotlib is slow to import

        return run_page(run, exports)

    return _refresh(folder, sources(), draw, wanted, log)


def of_view(view: StoredRun, folder: Path, formats: Collection[str]) -> Path:
    """Draws it in any case. Since its stamp is no run's, a later run into this folder draws the whole report again."""
    from harness.report.document.page import run_page

    _draw(OwnFiles(folder), "a view", lambda exports: run_page(view, exports, formats))
    return folder / PAGE


def of_evaluation(
    folder: Path,
    results: Evaluation,
    cohort: CohortRecord,
    scores: Mapping[str, Scores],
    wanted: bool | None,
    log: Path,
) -> Path | None:
    def draw(exports: Path) -> str:
        from harness.report.document.page import evaluation_page

        return evaluation_page(results, cohort, scores, exports)

    return _refresh(OwnFiles(folder), (own.model_dump_json() for own in (results, cohort)), draw, wanted, log)


def _refresh(
    own_files: OwnFiles, sources: Iterable[Path | str], draw: Callable[[Path], str], wanted: bool | None, log: Path
) -> Path | None:
    """The results are saved by now, so a fault here costs only the report."""
    wanted = is_wanted(wanted)
    try:
        stamp = _stamp(sources)
        if not _is_current(own_files, stamp):
            _remove(own_files)
            if wanted:
                _draw(own_files, stamp, draw)
    except Exception as error:
        _remove(own_files)
        write_file(log, traceback.format_exc())
        report_failure(f"The results are saved, but the report could not be drawn: {error!r} (log: {log})")
        return None
    return own_files.folder / PAGE if wanted else None


def _stamp_lines(folder: Path) -> list[str]:
    """Earlier releases wrote a line for each exported file after the stamp, beginning with its name."""
    path = folder / EXPORTS / STAMP
    return path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []


def _drawn(own_files: OwnFiles) -> list[str]:
    """The names of the report that is there, without the files that the user has put beside its figures."""
    names = {PAGE, *(name for name in own_files.listed() if name.startswith(f"{EXPORTS}/"))}
    if lines := _stamp_lines(own_files.folder):
        exported = {line.partition(" ")[0] for line in lines[1:]}
        present = {path.name for path in (own_files.folder / EXPORTS).iterdir()}
        names |= {f"{EXPORTS}/{name}" for name in (STAMP, *exported & present)}
    return sorted(names)


def _is_current(own_files: OwnFiles, stamp: str) -> bool:
    is_whole = all((own_files.folder / name).exists() for name in _drawn(own_files))
    return is_whole and _stamp_lines(own_files.folder) == [stamp]


def _remove(own_files: OwnFiles) -> None:
    own_files.update({}, remove=_drawn(own_files))
    exports = own_files.folder / EXPORTS
    if exports.is_dir() and not exports.is_symlink() and not any(exports.iterdir()):
        exports.rmdir()


@activity("Drawing the report")
def _draw(own_files: OwnFiles, stamp: str, draw: Callable[[Path], str]) -> None:
    with tempfile.TemporaryDirectory(dir=own_files.folder, prefix=".draft-") as draft:
        files: dict[str, FileContent] = {PAGE: draw(Path(draft))}
        files |= {f"{EXPORTS}/{path.name}": path for path in sorted(Path(draft).iterdir())}
        files[f"{EXPORTS}/{STAMP}"] = stamp
        own_files.update(files, remove=_drawn(own_files), public=files)


def _stamp(sources: Iterable[Path | str]) -> str:
    """Of what is drawn, and of the code that draws it, so that an upgrade draws again."""
    drawing = ("report/**/*.py", "report/**/*.html", "report/**/*.csv", "stats/*.py", "results/*.py", "privacy.py")
    code = (path for own in drawing for path in (ROOT / "harness").glob(own))
    return digest(sorted(map(file_digest, [*code, *sources])))
