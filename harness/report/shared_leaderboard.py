"""Updates `./leaderboard.md`, in which each benchmark has a section. The rest of that file is the user's."""

import re
import stat
from pathlib import Path

from filelock import FileLock

from harness.events import warn
from harness.files import file_digest, write_file
from harness.report.markdown import PREAMBLE, marked_section, markers
from harness.results.schema import Results
from harness.results.tracked_files import TrackedFiles


def replace_section(path: Path, results: Results, lock: Path) -> None:
    """Replaces this benchmark's section of the file, or appends one.

    No byte outside the section's two markers changes. If the user has edited the section, a copy of the file is kept.
    """
    with FileLock(lock):
        text = _read_if_utf8(path)
        if text is None:
            warn(f"{path} is not UTF-8 text, so it was left as it is. The run's folder has its own.")
            return
        tracked_files = TrackedFiles(path.parent)
        digest_key = f"{path.name}#{results.benchmark}"
        section = marked_section(results)
        line_end = "\r\n" if "\r\n" in text else "\n"
        as_written = section.replace("\n", line_end)
        if earlier := _find_section(text, results.benchmark):
            unedited_digests = (tracked_files.stored_digests().get(digest_key), _digest(section))
            if _digest(earlier.group()) not in unedited_digests:
                copy = tracked_files.keep_copy(path.name)
                warn(f"This run's section of {path} was edited or from an earlier release. A copy is {copy}")
            text = text[: earlier.start()] + as_written + text[earlier.end() :]
        else:
            text += f"{line_end}{as_written}{line_end}"
        _write_in_place(path, text)
        tracked_files.update_list({digest_key: _digest(section)}, public=True)


def _read_if_utf8(path: Path) -> str | None:
    """Reads the file's text, or gives the preamble if there is no file yet.

    It gives None if the file is not UTF-8, since adding UTF-8 text would damage it.
    """
    if not path.exists():
        return PREAMBLE
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text  # English in UTF-16 decodes as UTF-8 too, but has zero bytes.


def _find_section(text: str, benchmark: str) -> re.Match[str] | None:
    """Finds a benchmark's section with its two markers. A marker without its partner counts as the user's text."""
    start, end = (re.escape(marker) for marker in markers(benchmark))
    anything_but_a_start = f"(?:(?!{start}).)*?"
    return re.search(start + anything_but_a_start + end, text, re.DOTALL)


def _digest(section: str) -> str:
    """A digest that ignores the kind of line ending, since git or an editor may change that without any edit."""
    return file_digest(section.replace("\r\n", "\n"))


def _write_in_place(path: Path, text: str) -> None:
    """Writes the file so that a link stays a link, and the file keeps its permissions."""
    target = path.resolve()
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    write_file(target, text, private=False)
    if mode is not None:
        target.chmod(mode)
