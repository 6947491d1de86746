"""The report's files in a run's folder. They are either drawn from the present records, or absent."""

import shutil
import tempfile
from pathlib import Path

from harness.files import digest, file_digest, write_text

PAGE, EXPORTS, ASSOCIATIONS = "report.html", "report_files", "associations"
STAMP = ".drawn-from"


def association_path(folder: Path, key: str) -> Path:
    return folder / ASSOCIATIONS / f"{key}.json"


def is_current(folder: Path) -> bool:
    try:
        stamp, *names = (folder / EXPORTS / STAMP).read_text().splitlines()
    except (OSError, ValueError):
        return False
    files = [folder / PAGE, *(folder / EXPORTS / name for name in names)]
    return stamp == _stamp(folder) and all(path.exists() for path in files)


def discard(folder: Path) -> None:
    """Only what was drawn: a file that the user has put beside the figures stays."""
    (folder / PAGE).unlink(missing_ok=True)
    stamp = folder / EXPORTS / STAMP
    if stamp.exists():
        drawn = stamp.read_text().splitlines()[1:]
        for path in stamp.parent.iterdir():
            if path.name in drawn:
                path.unlink()
        stamp.unlink()
        if not any(stamp.parent.iterdir()):
            stamp.parent.rmdir()


def draw(folder: Path) -> None:
    if is_current(folder):
        return
    from harness.report.document.page import render  # matplotlib is slow to import

    discard(folder)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        page = render(folder, Path(draft))
        files = sorted(Path(draft).iterdir())
        (folder / EXPORTS).mkdir(exist_ok=True)
        write_text(folder / EXPORTS / STAMP, "\n".join([_stamp(folder), *(path.name for path in files)]))
        for path in files:
            shutil.copyfile(path, folder / EXPORTS / path.name)
    write_text(folder / PAGE, page, private=False)


def _stamp(folder: Path) -> str:
    """Of the records, and of the code that draws them, so that an upgrade draws again."""
    here = Path(__file__).parent
    code = [*here.rglob("*.py"), *here.rglob("*.html"), *here.with_name("stats").glob("*.py")]
    patterns = ("cohort.json", "results.json", "entries/*/entry.json", f"{ASSOCIATIONS}/*.json")
    records = [path for pattern in patterns for path in folder.glob(pattern)]
    return digest(sorted(map(file_digest, [*code, *records])))
