"""Handling what a job has written: it may hold links, pipes, or folders with their permissions taken away."""

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 1 << 28


def read_json(path: Path) -> Any:
    """None for anything but a plain file of JSON."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return json.loads(file.read(MAX_JSON_BYTES)) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except (OSError, ValueError, RecursionError):
        return None


def make_plain(folder: Path) -> None:
    """Leaves only files and folders, private to their owner. Nothing may be writing there."""
    pending = [folder]
    while pending:
        path = pending.pop()
        with suppress(OSError):  # gone, or nested too deep to name
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                path.chmod(0o700)
                pending += path.iterdir()
            elif stat.S_ISREG(mode):
                path.chmod(0o600)
            else:
                path.unlink()


def remove(path: Path) -> None:
    with suppress(OSError, RecursionError):
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
