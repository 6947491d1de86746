"""Handling what a job has written: it may hold links, pipes, or folders with their permissions taken away."""

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.files import PRIVATE_FILE_MODE, PRIVATE_FOLDER_MODE

MAX_JSON_BYTES = 1 << 28


def read_json(path: Path) -> Any:
    """A file's JSON. It is None for anything else, such as a link, or a pipe that would block the reader."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with os.fdopen(descriptor, "rb") as file:
            is_plain_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
            return json.loads(file.read(MAX_JSON_BYTES)) if is_plain_file else None
    except (OSError, ValueError, RecursionError):
        return None


def make_plain(folder: Path) -> None:
    """Deletes links, pipes and the like from the folder, and makes the rest private to its owner.

    No process may be writing into the folder meanwhile.
    """
    pending = [folder]
    while pending:
        path = pending.pop()
        with suppress(OSError):  # The path is gone, or is too long for the system.
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                path.chmod(PRIVATE_FOLDER_MODE)
                pending += path.iterdir()
            elif stat.S_ISREG(mode):
                path.chmod(PRIVATE_FILE_MODE)
            else:
                path.unlink()


def remove(path: Path) -> None:
    """Removes a file, a link or a folder as far as it can, and never follows a link."""
    with suppress(OSError, RecursionError):
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
