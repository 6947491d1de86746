"""The report's files in a run's folder. They are either drawn from the present records, or absent."""

import shutil
import tempfile
from pathlib import Path

from harness.files import ROOT, digest, file_digest, write_file
from harness.results.folder import ASSOCIATIONS, COHORT, EXPORTS, PAGE, Run

STAMP = ".drawn-from"


def refresh(run: Run, *, draw: bool) -> None:
    """Removes an outdated report, but no file that the user has put beside its figures."""
    exports, stamp = run.path / EXPORTS, _stamp(run.path)
    drawn_from, *names = ((exports / STAMP).read_text().splitlines() if (exports / STAMP).exists() else []) or [""]
    if drawn_from == stamp and all(path.exists() for path in (run.path / PAGE, *map(exports.joinpath, names))):
        return
    for path in (run.path / PAGE, *(path for path in exports.glob("*") if path.name in (STAMP, *names))):
        path.unlink(missing_ok=True)
    if exports.exists() and not any(exports.iterdir()):
        exports.rmdir()
    if not draw:
        return
    from harness.report.document.page import render  # matplotlib is slow to import

    with tempfile.TemporaryDirectory(dir=run.path, prefix=".draft-") as draft:
        page = render(run, Path(draft))
        files = sorted(Path(draft).iterdir())
        exports.mkdir(exist_ok=True)
        write_file(exports / STAMP, "\n".join([stamp, *(path.name for path in files)]))
        for path in files:
            shutil.copyfile(path, exports / path.name)
    write_file(run.path / PAGE, page, private=False)


def _stamp(folder: Path) -> str:
    """Of the records, and of the code that draws them, so that an upgrade draws again."""
    drawing = ("report/**/*.py", "report/**/*.html", "stats/*.py", "results/*.py")
    code = (path for own in drawing for path in (ROOT / "harness").glob(own))
    records = (path for own in (COHORT, "entries/*/entry.json", f"{ASSOCIATIONS}/*.json") for path in folder.glob(own))
    return digest(sorted(map(file_digest, [*code, *records])))
