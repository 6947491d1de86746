"""Keeps in `earlier/` the result files from before a run, although the run rewrites them after every row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.files import write_file
from harness.results.folder import LEADERBOARD, RESULT_FILES, RESULTS
from harness.results.tracked_files import TrackedFiles


class FilesOfOneRun(TrackedFiles):
    """The files of a run's folder, for a command that writes the result files, such as `results.json`, several times.

    When a new row replaces one with other predictions, the old row moves to `earlier/` together with the result files.
    The user should find there the result files from before the command, once, and none of its interim ones.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._contents_before: dict[str, bytes] = {}
        """By name, each result file as the command found it."""
        self._interim_contents: dict[str, bytes] = {}
        """By name, each result file as the command last wrote it."""

    @contextmanager
    def writing_results(self) -> Iterator[None]:
        """Remembers the result files as they were before the command's first write, and after its latest one.

        Every write of a result file must lie inside this block, with the folder locked.
        """
        is_first_write = not self._interim_contents
        if is_first_write:
            self._contents_before = self._read_result_files()
        yield
        self._interim_contents = self._read_result_files()

    def move_aside(self, names: Iterable[str], subject: str) -> None:
        """Moves files to `earlier/`. An interim result file is first replaced by the one from before the command."""
        names = list(names)
        for name in names:
            if name in RESULT_FILES:
                self._restore(name)
        super().move_aside(names, subject)

    def _restore(self, name: str) -> None:
        """Replaces an interim file by the one from before the command, or removes it if there is none left to keep."""
        path = self.folder / name
        content_before = self._contents_before.pop(name, None)
        is_interim = path.is_file() and path.read_bytes() == self._interim_contents.get(name)
        if not is_interim:  # What the user or another command has written there must be kept.
            return
        if content_before is None:
            path.unlink()
        else:
            write_file(path, content_before, private=name not in (RESULTS, LEADERBOARD))

    def _read_result_files(self) -> dict[str, bytes]:
        paths = [self.folder / name for name in RESULT_FILES]
        return {path.name: path.read_bytes() for path in paths if path.is_file()}
