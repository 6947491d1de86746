"""Compiles a function with numba once, and not once for each copy of the code.

numba keeps machine code beside a source file, and trusts it only while that file is unchanged. Jobs run from copies
of the code, which are read-only. So numba is shown one lasting copy of the file, in a folder named after its content.
"""

import atexit
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba

from harness.files import digest, file_digest, write_file

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(*signatures: str) -> Callable[[Function], Function]:
    """A decorator. The function may use functions and constants of its own file only, or a change would go unseen.

    As in NumPy, a division by zero gives NaN or infinity. Indices are not checked.
    """

    def decorate(function: Function) -> Function:
        source = Path(function.__code__.co_filename)
        copy = _folder_for(source) / source.name
        with _alone_in(copy.parent):
            if not copy.exists():
                write_file(copy, source)
            function.__code__ = function.__code__.replace(co_filename=str(copy))
            return numba.njit(list(signatures), cache=True, error_model="numpy")(function)

    return decorate


@cache
def _folder_for(source: Path) -> Path:
    processor = llvmlite.binding.get_host_cpu_name()  # The nodes of a cluster share a home folder.
    name = digest(file_digest(source), file_digest(Path(__file__)), numba.__version__, sys.version, processor)
    with suppress(OSError, RuntimeError):  # The latter says that there is no home folder.
        folder = _lasting_root() / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    print("Compiled code cannot be kept, so each job compiles it again. Set MVI_ZOO_COMPILED.", file=sys.stderr)
    folder = Path(tempfile.mkdtemp(prefix="mvi-zoo-compiled-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _lasting_root() -> Path:
    if chosen := os.environ.get("MVI_ZOO_COMPILED"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mvi-zoo", "compiled").absolute()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """A second process waits, and then loads what the first has compiled."""
    with (folder / "lock").open("a") as lock:
        with suppress(OSError):  # Without locks both compile, and each file is still replaced in one step.
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
