"""Compiles a function with numba once, and not once for each copy of the code.

numba keeps machine code beside a source file, and trusts it only while that file is unchanged. Jobs run from copies
of the code, which are read-only. So numba is shown one lasting copy of the file, in a folder named after its content.

Keeping the code only saves time. Whatever is wrong with that folder, the function is still compiled.
"""

import fcntl
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba

from harness.errors import CODE_NOT_KEPT
from harness.files import digest, file_digest

Function = TypeVar("Function", bound=Callable[..., Any])

DIGESTS = "digests.txt"
"""Lists the files that numba has finished. It does not check them itself, and would run damaged machine code."""


def compiled(*signatures: str) -> Callable[[Function], Function]:
    """A decorator. The function may use functions and constants of its own file only, or a change would go unseen.

    As in NumPy, a division by zero gives NaN or infinity. Indices are not checked.
    """

    def decorate(function: Function) -> Function:
        try:
            return _loaded_or_compiled(function, signatures)
        except (OSError, RuntimeError):  # The latter says that there is no home folder, or that numba found no folder.
            _say_that_code_is_not_kept()
            return numba.njit(list(signatures), error_model="numpy")(function)

    return decorate


def _loaded_or_compiled(function: Function, signatures: Sequence[str]) -> Function:
    source = Path(function.__code__.co_filename)
    copy = _folder_for(source) / source.name
    with _alone_in(copy.parent):
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            copy.write_bytes(source.read_bytes())
        function.__code__ = function.__code__.replace(co_filename=str(copy))
        dispatcher = numba.njit(cache=True, error_model="numpy")(function)
        machine_code = Path(dispatcher.stats.cache_path)
        _remove_damaged_files(machine_code)
        try:
            for signature in signatures:
                dispatcher.compile(signature)
            if dispatcher.stats.cache_misses:
                (machine_code / DIGESTS).write_bytes(b"\n".join(map(_line_for, machine_code.glob("*.nb[ci]"))))
        except OSError:
            if len(dispatcher.signatures) < len(signatures):
                raise
            _say_that_code_is_not_kept()  # Only saving it failed, as on a full disk.
    dispatcher.disable_compile()
    return dispatcher


def _remove_damaged_files(folder: Path) -> None:
    digests = folder / DIGESTS
    sound = digests.read_bytes().splitlines() if digests.exists() else []
    for path in folder.glob("*.nb[ci]"):
        if _line_for(path) not in sound:
            path.unlink()


def _line_for(path: Path) -> bytes:
    return f"{file_digest(path)} {path.name}".encode()


@cache
def _say_that_code_is_not_kept() -> None:
    """Once in a process."""
    print(CODE_NOT_KEPT, file=sys.stderr)


@cache
def _folder_for(source: Path) -> Path:
    processor = llvmlite.binding.get_host_cpu_name()  # The nodes of a cluster share a home folder.
    name = digest(file_digest(source), file_digest(Path(__file__)), numba.__version__, sys.version, processor)
    folder = _lasting_root() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _lasting_root() -> Path:
    if chosen := os.environ.get("MVI_ZOO_COMPILED"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mvi-zoo", "compiled").absolute()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """A second process waits, and then loads what the first has compiled."""
    with (folder / "lock").open("a") as lock:
        with suppress(OSError):  # Without locks both compile, and numba still replaces each file in one step.
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
