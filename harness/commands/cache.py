"""The `cache` command: what the caches hold, and emptying them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from harness.errors import InputError
from harness.execution import untrusted
from harness.execution.store import Store
from harness.problems import Problem
from harness.results.evaluation_history import remove_ids

CACHE_IN_USE = "cache in use"


@dataclass(frozen=True)
class CacheUsage:
    """What one cache held when the command began."""

    folder: Path
    bytes_by_kind: dict[str, int]
    """By the kind of work, the largest first."""
    was_cleared: bool

    @property
    def total_bytes(self) -> int:
        return sum(self.bytes_by_kind.values())


def cache(run: Path | None = None, *, clear: bool = False, working_folder: Path = Path()) -> list[CacheUsage]:
    """Measures the cache of a run's folder and, with `clear`, empties it.

    Without a `run`, it takes the caches of the runs under `runs/` and of those directly in the working folder.
    """
    stores = _stores(run, working_folder)
    if clear:
        for store in stores:
            _refuse_if_busy(store)
    usages = [CacheUsage(store.root, _bytes_by_kind(store), was_cleared=clear) for store in stores]
    if clear:
        for store in stores:
            _empty(store)
    return usages


def _stores(run: Path | None, working_folder: Path) -> list[Store]:
    """Finds the caches that exist. If there is none, it gives the cache that a run would create."""
    # A cache lies beside its runs' folders, so any name of a run will do.
    run_folders = [run] if run else [Path("runs", "any"), Path("any")]
    stores = list(dict.fromkeys(Store.beside(working_folder / folder) for folder in run_folders))
    existing = [store for store in stores if store.root.is_dir()]
    return existing or stores[:1]


def _bytes_by_kind(store: Store) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    counted_files = set()
    for item in store.items():
        for path in (item, *item.rglob("*")):
            if not path.is_file():  # It is a folder, or a temporary file that a running command has moved.
                continue
            status = path.lstat()
            file_identity = (status.st_dev, status.st_ino)  # A file with two names counts once.
            if file_identity not in counted_files:
                counted_files.add(file_identity)
                sizes[item.parent.name] += status.st_size
    return {kind: size for kind, size in sizes.most_common() if size}


def _refuse_if_busy(store: Store) -> None:
    """Raises `InputError` if a job is running in this cache. A job holds a lock for as long as it runs."""
    for job_folder in store.root.glob("work/*"):
        try:
            with FileLock(store.area("locks") / job_folder.name, blocking=False):
                pass
        except Timeout:
            message = f"a job is running in {store.root}; clear the cache when it has ended"
            raise InputError(Problem(CACHE_IN_USE, message, file=store.root)) from None


def _empty(store: Store) -> None:
    for item in store.items():
        untrusted.remove(item)
    remove_ids(store.root)
