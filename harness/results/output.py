"""The one guard on outputs. A command claims its files before the work starts, and writes them through the claim."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError
from harness.files import FileContent, file_digest
from harness.results.digests import OwnFiles
from harness.wording import some_of


@dataclass(frozen=True)
class Output:
    """Files in one folder. Making it raises InputError unless they may be written."""

    folder: Path
    names: Sequence[str]
    is_own: Callable[[], bool]
    """Whether what is there is this command's, on the same subject. It may raise where that cannot even be read.

    It only decides whether the command may go on. What may be overwritten is decided by `OwnFiles`.
    """
    inputs: Collection[Path] = ()
    exclusive: bool = False
    """The folder must be new, empty or the command's own."""
    derived: Collection[str] = ()
    """Those of the names that are drawn from the others, apart from `write`."""

    def __post_init__(self) -> None:
        self._check(self.names, [path.name for path in self.folder.glob("[!.]*") if self.exclusive])
        check_writable(self.folder)

    @classmethod
    def file(cls, path: Path, header: re.Pattern[str], inputs: Collection[Path]) -> "Output":
        """One file, which is known by its first line."""

        def has_own_header() -> bool:
            with path.open(encoding="utf-8") as file:
                return bool(header.fullmatch(file.readline(1 << 26).rstrip("\n")))

        return cls(path.parent, [path.name], has_own_header, inputs)

    def write(self, files: Mapping[str, FileContent], *, public: Collection[str] = (), keep: bool = True) -> None:
        """With `keep`, an earlier output that differs in any file is moved aside whole. Edits always are."""
        self._check(files)  # Again: the work may have taken hours.
        own_files = OwnFiles(self.folder)
        earlier = [name for name in self.names if keep and (self.folder / name).exists() and name not in self.derived]
        if differing := [n for n in earlier if file_digest(self.folder / n) != file_digest(files.get(n, ""))]:
            what = f"{self.folder / differing[0]} differs from the new one, so the earlier output"
            own_files.move_aside(self.names, what)
        self.folder.mkdir(mode=0o777 if set(files) <= set(public) else 0o700, parents=True, exist_ok=True)
        own_files.update(files, public=public)

    def _check(self, names: Iterable[str], others: Sequence[str] = ()) -> None:
        taken = [name for name in names if os.path.lexists(self.folder / name)]
        for path, source in ((self.folder / name, source) for name in taken for source in self.inputs):
            if source.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{path} is one of this command's inputs; choose another place for the output")
        if link := next((p for name in taken if (p := self.folder / name).is_symlink() and not p.is_dir()), None):
            raise InputError(f"{link} is a link; name the file itself, or choose another place for the output")
        found = [*taken, *others]
        with suppress(OSError, ValueError, LookupError, TypeError):
            if not found or (self.is_own() and set(taken) <= set(self.names)):
                return
        raise InputError(
            f"{self.folder} already holds {some_of(sorted(set(found)))}, which is not this command's earlier output; "
            "choose another place for the output"
        )


def check_writable(folder: Path) -> None:
    """By trying: permissions do not show a read-only or full drive."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; choose another place for the output") from None
