"""Compiles a function with numba once, and not once for each copy of the code.

numba caches machine code beside a source file, and trusts it only while that file is unchanged. Jobs run from copies
of the code, which are read-only. So the source file is copied once to a cache folder that is named after its content,
and numba is told that the function comes from that copy.

The cache only saves time. If its folder cannot be used, the function is compiled without it.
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

_DIGESTS_FILE = "digests.txt"
"""Holds the digest of each file that numba has written. numba does not check them, and would run damaged code."""
_NUMBA_CACHE_FILES = "*.nb[ci]"
"""numba's files of machine code (.nbc), and their indexes (.nbi)."""
_OWNER_ONLY = 0o700


def compiled(*signatures: str) -> Callable[[Function], Function]:
    """Makes a decorator that compiles a function for these types of arguments, or loads it from the cache.

    A signature is in numba's notation, in which `float64[::1]` is a contiguous array of one dimension.

    The function may use only functions and constants of its own file, since a change in another file would not renew
    the cache. As in NumPy, a division by zero gives NaN or infinity. Indices are not checked. An unsigned index, such
    as `np.uint64(level)`, is faster, because numba need not test whether it counts from the end.
    """

    def decorate(function: Function) -> Function:
        try:
            return _load_or_compile(function, signatures)
        except (OSError, RuntimeError):  # RuntimeError: there is no home folder, or numba found no folder.
            _log_once_that_code_is_not_kept()
            return numba.njit(list(signatures), error_model="numpy")(function)

    return decorate


def _load_or_compile(function: Function, signatures: Sequence[str]) -> Function:
    """Loads the function's machine code from the cache, or compiles it and saves it there."""
    source = Path(function.__code__.co_filename)
    folder = _cache_folder_for(source)
    lasting_copy = folder / source.name
    with _locked(folder):
        if not lasting_copy.exists() or lasting_copy.read_bytes() != source.read_bytes():
            lasting_copy.write_bytes(source.read_bytes())
        function.__code__ = function.__code__.replace(co_filename=str(lasting_copy))
        dispatcher = numba.njit(cache=True, error_model="numpy")(function)
        machine_code_folder = Path(dispatcher.stats.cache_path)
        _remove_damaged_files(machine_code_folder)
        try:
            for signature in signatures:
                dispatcher.compile(signature)
            if dispatcher.stats.cache_misses:
                _record_digests(machine_code_folder)
        except OSError:
            if len(dispatcher.signatures) < len(signatures):
                raise
            _log_once_that_code_is_not_kept()  # Only saving it failed, as on a full disk.
    dispatcher.disable_compile()
    return dispatcher


def _record_digests(folder: Path) -> None:
    lines = [_digest_line(path) for path in folder.glob(_NUMBA_CACHE_FILES)]
    (folder / _DIGESTS_FILE).write_bytes(b"\n".join(lines))


def _remove_damaged_files(folder: Path) -> None:
    """Removes each of numba's files whose digest is not the recorded one."""
    digests_file = folder / _DIGESTS_FILE
    recorded_lines = digests_file.read_bytes().splitlines() if digests_file.exists() else []
    for path in folder.glob(_NUMBA_CACHE_FILES):
        if _digest_line(path) not in recorded_lines:
            path.unlink()


def _digest_line(path: Path) -> bytes:
    return f"{file_digest(path)} {path.name}".encode()


@cache
def _log_once_that_code_is_not_kept() -> None:
    """Writes the warning into the job's log, where the command looks for it."""
    print(CODE_NOT_KEPT, file=sys.stderr)


@cache
def _cache_folder_for(source: Path) -> Path:
    """Creates a folder whose name depends on everything that changes the machine code of this source file."""
    processor = llvmlite.binding.get_host_cpu_name()  # The nodes of a cluster share a home folder.
    name = digest(file_digest(source), file_digest(Path(__file__)), numba.__version__, sys.version, processor)
    folder = _cache_root() / name
    folder.mkdir(mode=_OWNER_ONLY, parents=True, exist_ok=True)
    return folder


def _cache_root() -> Path:
    if chosen_folder := os.environ.get("MVI_ZOO_COMPILED"):
        return Path(chosen_folder).expanduser().absolute()
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache, "mvi-zoo", "compiled").absolute()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Makes a second process wait, so that it loads what the first has compiled."""
    with (folder / "lock").open("a") as lock:
        with suppress(OSError):  # Without a lock both compile, which is safe: numba replaces files atomically.
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
