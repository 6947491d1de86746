"""The one guard on outputs. A command claims its files before the work starts, and writes them through the claim."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.console import say, some_of
from harness.errors import InputError
from harness.files import Content, file_digest, write_file

EARLIER = "earlier"


@dataclass(frozen=True)
class Output:
    """Files in one folder. Making it raises InputError unless they may be written."""

    folder: Path
    names: Sequence[str]
    is_own: Callable[[], bool]
    """Whether the same command wrote what is there. It may raise where that cannot even be read."""
    inputs: Collection[Path] = ()
    exclusive: bool = False
    """The folder must be new, empty or the command's own."""

    def __post_init__(self) -> None:
        self._check(self.names)
        check_writable(self.folder)

    @classmethod
    def file(cls, path: Path, header: re.Pattern[str], inputs: Collection[Path]) -> "Output":
        """One file, which is known by its first line."""

        def has_own_header() -> bool:
            with path.open(encoding="utf-8") as file:
                return bool(header.fullmatch(file.readline(1 << 26).rstrip("\n")))

        return cls(path.parent, [path.name], has_own_header, inputs)

    def write(self, files: Mapping[str, Content], *, public: Collection[str] = (), result: str | None = None) -> None:
        """Replaces the earlier output. If its file `result` differs from the new one, it is kept aside instead."""
        self._check(files)  # Again: the work may have taken hours.
        if result and (old := self.folder / result).exists() and file_digest(old) != file_digest(files[result]):
            self.move_aside(self.names, f"{old} is from other data or settings, so it")
        self.folder.mkdir(mode=0o777 if set(files) <= set(public) else 0o700, parents=True, exist_ok=True)
        for name, content in files.items():
            write_file(self.folder / name, content, private=name not in public)
        for name in set(self.names) - set(files):
            (self.folder / name).unlink(missing_ok=True)

    def move_aside(self, names: Iterable[str], what: str) -> None:
        earlier = self.folder / EARLIER
        earlier.mkdir(mode=0o700, exist_ok=True)
        target = earlier / f"{len(list(earlier.iterdir())) + 1}-{time.strftime('%Y%m%d-%H%M%S')}"
        for name in names:
            if (self.folder / name).exists():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).rename(target / name)
        say(f"{what} moved to {target}", "yellow")

    def _check(self, names: Iterable[str]) -> None:
        taken = [name for name in names if os.path.lexists(self.folder / name)]
        for path, source in ((self.folder / name, source) for name in taken for source in self.inputs):
            if source.resolve().is_relative_to(path.resolve()):
                raise InputError(f"{path} is one of this command's inputs; choose another place for the output")
        found = [*taken, *(path.name for path in self.folder.glob("[!.]*") if self.exclusive)]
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
