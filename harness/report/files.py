"""The report's files in a folder of results. They are either drawn from the present figures, or absent."""

import os
import shutil
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.console import say, some_of, working
from harness.files import ROOT, digest, file_digest, json_text, write_file
from harness.results.folder import ASSOCIATIONS, COHORT, EXPORTS, PAGE, Run
from harness.results.output import move_aside
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation

STAMP, SWITCH = ".drawn-from", "MVI_ZOO_REPORT"


def is_wanted(asked: bool | None) -> bool:
    return os.environ.get(SWITCH, "").strip().lower() not in ("0", "no", "false", "off") if asked is None else asked


def of_run(run: Run, features: Mapping[str, Callable[[], Any]], wanted: bool | None, log: Path) -> Path | None:
    """`features` are tested even where no report is wanted, since a later one could not."""

    def sources() -> Iterable[Path]:
        for key, test in features.items():
            if not (path := run.association_path(key)).exists():
                path.parent.mkdir(mode=0o700, exist_ok=True)
                write_file(path, json_text(test()))
        for pattern in (COHORT, "entries/*/entry.json", f"{ASSOCIATIONS}/*.json"):
            yield from run.path.glob(pattern)

    def draw(exports: Path) -> str:
        from harness.report.document.page import run_page  # matplotlib is slow to import

        return run_page(run, exports)

    return _refresh(run.path, sources(), draw, wanted, log)


def of_view(view: Run, folder: Path, formats: Collection[str]) -> Path:
    """Draws it in any case. Since its stamp is no run's, a later run into this folder draws the whole report again."""
    from harness.report.document.page import run_page

    _draw(folder, "a view", lambda exports: run_page(view, exports, formats))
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

    return _refresh(folder, (own.model_dump_json() for own in (results, cohort)), draw, wanted, log)


def _refresh(
    folder: Path, sources: Iterable[Path | str], draw: Callable[[Path], str], wanted: bool | None, log: Path
) -> Path | None:
    """The results are saved by now, so a fault here costs only the report."""
    wanted = is_wanted(wanted)
    try:
        if not _keep_if_current(folder, stamp := _stamp(sources)) and wanted:
            _draw(folder, stamp, draw)
    except Exception as error:
        _keep_if_current(folder, None)
        write_file(log, traceback.format_exc())
        say(f"The results are saved, but the report could not be drawn: {error!r} (log: {log})", "red")
        return None
    return folder / PAGE if wanted else None


def _keep_if_current(folder: Path, stamp: str | None) -> bool:
    """Removes an outdated report, but no file that the user has edited or put beside its figures."""
    exports = folder / EXPORTS
    drawn_from, *lines = ((exports / STAMP).read_text().splitlines() if (exports / STAMP).exists() else []) or [""]
    digests = dict(line.partition(" ")[::2] for line in lines)
    if drawn_from == stamp and all(path.exists() for path in (folder / PAGE, *map(exports.joinpath, digests))):
        return True
    drawn = [path for path in exports.glob("*") if path.name in digests]
    _save(folder, [path.name for path in drawn if not file_digest(path).startswith(digests[path.name])])
    for path in (folder / PAGE, exports / STAMP, *drawn):
        path.unlink(missing_ok=True)
    if exports.exists() and not any(exports.iterdir()):
        exports.rmdir()
    return False


def _save(folder: Path, names: Collection[str]) -> None:
    if names:
        move_aside(folder, [f"{EXPORTS}/{name}" for name in names], f"Your version of {some_of(sorted(names))}")


@working("Drawing the report")
def _draw(folder: Path, stamp: str, draw: Callable[[Path], str]) -> None:
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        page, files = draw(Path(draft)), sorted(Path(draft).iterdir())
        _keep_if_current(folder, None)
        (folder / EXPORTS).mkdir(exist_ok=True)
        _save(folder, [path.name for path in files if (folder / EXPORTS / path.name).exists()])
        write_file(folder / EXPORTS / STAMP, "\n".join([stamp, *(f"{own.name} {file_digest(own)}" for own in files)]))
        for path in files:
            shutil.copyfile(path, folder / EXPORTS / path.name)
    write_file(folder / PAGE, page, private=False)


def _stamp(sources: Iterable[Path | str]) -> str:
    """Of what is drawn, and of the code that draws it, so that an upgrade draws again."""
    drawing = ("report/**/*.py", "report/**/*.html", "report/**/*.csv", "stats/*.py", "results/*.py")
    code = (path for own in drawing for path in (ROOT / "harness").glob(own))
    return digest(sorted(map(file_digest, [*code, *sources])))
