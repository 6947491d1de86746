"""Keeps a list of digests in each output folder, to distinguish our own files from those that a user edited or made."""

import os
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from harness.events import warn
from harness.files import PRIVATE_FOLDER_MODE, FileContent, file_digest, json_text, read_json, write_file
from harness.wording import some_of

DIGEST_LIST = ".mvi-zoo-digests"
EARLIER = "earlier"
"""The folder that keeps what would otherwise be overwritten."""


class TrackedFiles:
    """Writes and removes the files of a folder. A file that is not as we wrote it is first moved to `earlier/`.

    So is a file from a release that kept no list of digests. Names are relative to the folder, with forward slashes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._backup_folder: Path | None = None

    def stored_digests(self) -> dict[str, str]:
        """By name, the digest of each file as we wrote it. If the list is lost, every file counts as edited."""
        try:
            return dict(read_json(self.folder / DIGEST_LIST))
        except (OSError, ValueError, TypeError):
            return {}

    def update(
        self, files: Mapping[str, FileContent], *, remove: Collection[str] = (), public: Collection[str] = ()
    ) -> None:
        """Writes `files`, and removes those of `remove` that are not among them.

        Only their owner can read the files, except the `public` ones.
        """
        new_digests = {name: file_digest(content) for name, content in files.items()}
        removed = [name for name in remove if name not in files]
        old_digests = self.stored_digests()
        edited = [name for name in (*files, *removed) if not self._may_be_replaced(name, old_digests, new_digests)]
        if edited:
            self.move_aside(edited, f"{some_of(edited)}, edited or from an earlier release,")
        for name in removed:
            (self.folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            write_file(path, content, private=name not in public)
        self.update_list(new_digests, forget=removed, public=bool(public))

    def update_list(self, digests: Mapping[str, str], forget: Collection[str] = (), *, public: bool = False) -> None:
        """Adds `digests` to the folder's list, and takes the names of `forget` off it.

        Beside public files the list must be `public` too, or a colleague could not copy their folder.
        """
        old_list = self.stored_digests()
        new_list = {name: digest for name, digest in old_list.items() if name not in forget}
        new_list.update(digests)
        if new_list != old_list:
            write_file(self.folder / DIGEST_LIST, json_text(dict(sorted(new_list.items()))), private=not public)

    def move_aside(self, names: Iterable[str], subject: str) -> None:
        """Moves files or whole folders to `earlier/`, whoever wrote them, and warns: "`subject` moved to ..."."""
        present = [name for name in names if os.path.lexists(self.folder / name)]
        backup_folder = self._backup_folder_for(present)
        for name in present:
            target = backup_folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).rename(target)
        folder_prefixes = tuple(f"{name}/" for name in present)
        moved = [name for name in self.stored_digests() if name in present or name.startswith(folder_prefixes)]
        self.update_list({}, forget=moved)
        warn(f"{subject} moved to {backup_folder}")

    def keep_copy(self, name: str) -> Path:
        """Copies a file to `earlier/`, and gives the copy's path. This is for a file of which only a part is ours."""
        copy = self._backup_folder_for([name]) / name
        write_file(copy, self.folder / name)
        return copy

    def _may_be_replaced(self, name: str, old_digests: Mapping[str, str], new_digests: Mapping[str, str]) -> bool:
        """Whether nothing would be lost: the file is absent, is as we left it, or is what we are about to write."""
        path = self.folder / name
        if not os.path.lexists(path):
            return True
        if path.is_symlink() or not path.is_file():
            return False
        return file_digest(path) in (old_digests.get(name), new_digests.get(name))

    def _backup_folder_for(self, names: Collection[str]) -> Path:
        """A folder in `earlier/` where these names are free. One command's files stay together where they can."""
        folder = self._backup_folder
        if folder is None or any(os.path.lexists(folder / name) for name in names):
            folder = _new_numbered_folder(self.folder / EARLIER)
        self._backup_folder = folder
        return folder


def _new_numbered_folder(parent: Path) -> Path:
    """Makes a folder that is named by the next free number and the time, such as `3-20250131-142500`."""
    parent.mkdir(mode=PRIVATE_FOLDER_MODE, exist_ok=True)
    now = time.strftime("%Y%m%d-%H%M%S")
    number = len(list(parent.iterdir())) + 1
    while (parent / f"{number}-{now}").exists():
        number += 1
    folder = parent / f"{number}-{now}"
    folder.mkdir()
    return folder
