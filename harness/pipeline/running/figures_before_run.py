"""Keeps in `earlier/` the leaderboard that a run found, although the run rewrites it after every row."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.files import write_file
from harness.results.folder import LEADERBOARD, RESULT_FILES, RESULTS
from harness.results.tracked_files import TrackedFiles


class FilesOfOneRun(TrackedFiles):
    """The files of a run's folder, for a command that writes the figures several times.

    When a new row replaces different results, those move to `earlier/` together with the figures, such as
    `results.json`. The user should find there the figures from before the command, once, and none of its interim ones.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._figures_before: dict[str, bytes] = {}
        self._interim_figures: dict[str, bytes] = {}

    @contextmanager
    def writing_figures(self) -> Iterator[None]:
        """Every write of the figures must lie inside this block, with the folder locked."""
        if not self._interim_figures:
            self._figures_before = self._read_figures()
        yield
        self._interim_figures = self._read_figures()

    def move_aside(self, names: Iterable[str], subject: str) -> None:
        names = list(names)
        for name in names:
            if name in RESULT_FILES:
                self._undo_interim_figure(name)
        super().move_aside(names, subject)

    def _undo_interim_figure(self, name: str) -> None:
        """Puts back the figure from before the command. If there was none, or it has been moved, none is left."""
        path = self.folder / name
        content_before = self._figures_before.pop(name, None)
        is_interim = path.is_file() and path.read_bytes() == self._interim_figures.get(name)
        if not is_interim:  # What the user or another command has written there must be kept.
            return
        if content_before is None:
            path.unlink()
        else:
            write_file(path, content_before, private=name not in (RESULTS, LEADERBOARD))

    def _read_figures(self) -> dict[str, bytes]:
        paths = [self.folder / name for name in RESULT_FILES]
        return {path.name: path.read_bytes() for path in paths if path.is_file()}
