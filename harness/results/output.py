"""Keeps commands from overwriting a user's files.

A command claims its output files before the work starts, and later writes them through that `OutputClaim`.
"""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.files import PRIVATE_FOLDER_MODE, FileContent, file_digest
from harness.problems import Problem
from harness.results.tracked_files import TrackedFiles
from harness.wording import some_of

OUTPUT_IS_INPUT = "output is an input"
OUTPUT_IS_LINK = "output is a link"
OUTPUT_TAKEN = "output is taken"
OUTPUT_UNWRITABLE = "output cannot be written"

LONGEST_HEADER = 2**26
"""This many characters of a file's first line are read at most."""
USUAL_FOLDER_MODE = 0o777
"""What `mkdir` gives by default. The user's umask narrows it."""


@dataclass(frozen=True)
class OutputClaim:
    """A claim on some files in one folder. Creating it raises InputError unless they may be written."""

    folder: Path
    names: Sequence[str]
    """The files and folders that the command may write there."""
    holds_earlier_output: Callable[[], bool]
    """Tells whether the files that are there are this command's output on the same subject. It may raise an error
    if it cannot read them, which counts as no.

    It only decides whether the command may go on. What may be overwritten is decided by `TrackedFiles`.
    """
    inputs: Collection[Path] = ()
    """The files that the command reads. No output may take their place."""
    exclusive: bool = False
    """Whether the whole folder must be new, empty or the command's own."""
    derived: Collection[str] = ()
    """The `names` that are made later from the other files, such as a report. They are not written through `write`."""

    def __post_init__(self) -> None:
        visible_files = [path.name for path in self.folder.glob("[!.]*")] if self.exclusive else []
        self._check(self.names, visible_files)
        check_writable(self.folder)

    @classmethod
    def for_file(cls, path: Path, header: re.Pattern[str], inputs: Collection[Path]) -> "OutputClaim":
        """Claims one file. A file that is there counts as an earlier output if its first line matches `header`."""

        def has_expected_header() -> bool:
            with path.open(encoding="utf-8") as file:
                first_line = file.readline(LONGEST_HEADER).rstrip("\n")
            return bool(header.fullmatch(first_line))

        return cls(path.parent, [path.name], has_expected_header, inputs)

    def write(
        self, files: Mapping[str, FileContent], *, public: Collection[str] = (), keep_earlier: bool = True
    ) -> None:
        """Writes the files. Only their owner can read them, except the `public` ones.

        With `keep_earlier`, the whole earlier output is moved aside if any of its files differs. A file that the user
        has edited is always moved aside.
        """
        self._check(files)  # Again, since the work may have taken hours.
        tracked_files = TrackedFiles(self.folder)
        if keep_earlier and (differing := self._earlier_files_that_differ(files)):
            subject = f"{self.folder / differing[0]} differs from the new one, so the earlier output"
            tracked_files.move_aside(self.names, subject)
        is_all_public = set(files) <= set(public)
        self.folder.mkdir(mode=USUAL_FOLDER_MODE if is_all_public else PRIVATE_FOLDER_MODE, parents=True, exist_ok=True)
        tracked_files.update(files, public=public)

    def _earlier_files_that_differ(self, new_files: Mapping[str, FileContent]) -> list[str]:
        """The files of the earlier output that `new_files` would change, or does not have."""
        earlier = [name for name in self.names if name not in self.derived and (self.folder / name).exists()]
        return [name for name in earlier if file_digest(self.folder / name) != file_digest(new_files.get(name, ""))]

    def _check(self, names: Iterable[str], other_files: Sequence[str] = ()) -> None:
        """Raises InputError unless these names may be written.

        If any of them exists, or there are `other_files`, the folder must hold this command's earlier output.
        """
        taken = [name for name in names if os.path.lexists(self.folder / name)]
        for name in taken:
            self._refuse_input(self.folder / name)
        for name in taken:
            _refuse_link_to_file(self.folder / name)
        present = sorted({*taken, *other_files})
        if present and not self._is_earlier_output(taken):
            message = (
                f"{self.folder} already holds {some_of(present)}, which is not this command's earlier output; "
                "choose another place for the output"
            )
            raise InputError(Problem(OUTPUT_TAKEN, message, file=self.folder))

    def _refuse_input(self, path: Path) -> None:
        """Raises InputError if `path` is one of the inputs, or a folder that holds one."""
        output = path.resolve()
        if any(source.resolve().is_relative_to(output) for source in self.inputs):
            message = f"{path} is one of this command's inputs; choose another place for the output"
            raise InputError(Problem(OUTPUT_IS_INPUT, message, file=path))

    def _is_earlier_output(self, taken: Collection[str]) -> bool:
        try:
            return self.holds_earlier_output() and set(taken) <= set(self.names)
        except (OSError, ValueError, LookupError, TypeError):
            return False


def _refuse_link_to_file(path: Path) -> None:
    if path.is_symlink() and not path.is_dir():
        message = f"{path} is a link; name the file itself, or choose another place for the output"
        raise InputError(Problem(OUTPUT_IS_LINK, message, file=path))


def check_writable(folder: Path) -> None:
    """Raises InputError unless files can be written in the folder, which need not exist yet.

    It tries to write one, because permissions do not show a read-only or full drive.
    """
    nearest_existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=nearest_existing, buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        message = f"cannot write in {folder}: {error.strerror}; choose another place for the output"
        raise InputError(Problem(OUTPUT_UNWRITABLE, message, file=folder)) from None
