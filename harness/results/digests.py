"""One list of digests for each output folder. It tells our own files from those that a user has edited or made."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from harness.events import warn
from harness.files import FileContent, file_digest, json_text, read_json, write_file
from harness.wording import some_of

LIST = ".mvi-zoo-digests"
EARLIER = "earlier"


class OwnFiles:
    """Writes and removes the files of a folder. Any that is not exactly as we left it first moves to `earlier/`.

    That includes the files of a release that kept no list. Names are relative to the folder, with forward slashes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._earlier: Path | None = None

    def listed(self) -> dict[str, str]:
        """By name, the digest of what we wrote. A lost list loses nothing: every file then counts as edited."""
        with suppress(OSError, ValueError, TypeError):
            return dict(read_json(self.folder / LIST))
        return {}

    def update(
        self, files: Mapping[str, FileContent], *, remove: Collection[str] = (), public: Collection[str] = ()
    ) -> None:
        """Writes `files`, and removes the others of `remove`. All but the `public` ones are for their owner only."""
        digests = {name: file_digest(content) for name, content in files.items()}
        gone = [name for name in remove if name not in files]
        listed = self.listed()
        edited = [name for name in (*files, *gone) if not self._may_be_replaced(name, listed, digests)]
        if edited:
            self.move_aside(edited, f"{some_of(edited)}, edited or from an earlier release,")
        for name in gone:
            (self.folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(self.folder / name, content, private=name not in public)
        self.note(digests, forget=gone, public=bool(public))

    def note(self, digests: Mapping[str, str], forget: Collection[str] = (), *, public: bool = False) -> None:
        """The list is `public` beside public files, or a colleague could not copy their folder."""
        listed = self.listed()
        kept = {name: digest for name, digest in listed.items() if name not in forget}
        if (updated := kept | dict(digests)) != listed:
            write_file(self.folder / LIST, json_text(dict(sorted(updated.items()))), private=not public)

    def move_aside(self, names: Iterable[str], what: str) -> None:
        """Files or whole folders, whoever wrote them."""
        present = [name for name in names if os.path.lexists(self.folder / name)]
        target = self._place_for(present)
        for name in present:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).rename(target / name)
        inside = tuple(f"{name}/" for name in present)
        self.note({}, forget=[name for name in self.listed() if name in present or name.startswith(inside)])
        warn(f"{what} moved to {target}")

    def keep_copy(self, name: str) -> Path:
        """For a file of which only a part is ours."""
        copy = self._place_for([name]) / name
        write_file(copy, self.folder / name)
        return copy

    def _may_be_replaced(self, name: str, listed: Mapping[str, str], new: Mapping[str, str]) -> bool:
        path = self.folder / name
        if not os.path.lexists(path):
            return True
        return path.is_file() and not path.is_symlink() and file_digest(path) in (listed.get(name), new.get(name))

    def _place_for(self, names: Collection[str]) -> Path:
        """One command's files stay together, unless a name is taken."""
        if self._earlier and not any(os.path.lexists(self._earlier / name) for name in names):
            return self._earlier
        parent = self.folder / EARLIER
        parent.mkdir(mode=0o700, exist_ok=True)
        numbers = count(len(list(parent.iterdir())) + 1)
        places = (parent / f"{number}-{time.strftime('%Y%m%d-%H%M%S')}" for number in numbers)
        self._earlier = next(place for place in places if not place.exists())
        self._earlier.mkdir()
        return self._earlier
