"""The `cache` command: what the caches hold, and emptying them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from rich.filesize import decimal

from harness.errors import InputError
from harness.execution import untrusted
from harness.execution.store import Store
from harness.results.evaluation_history import remove_ids


def cache(run: Path | None = None, *, clear: bool = False) -> Iterator[str]:
    """Yields what it found. Without a `run`, it takes the caches of runs under ./runs and directly in this folder."""
    stores = dict.fromkeys(map(Store.beside, [run] if run else [Path("runs/any"), Path("any")]))
    for store in [store for store in stores if store.root.is_dir()] or list(stores)[:1]:
        items, sizes = store.items(), Counter[str]()
        files = {path.lstat(): item for item in items for path in (item, *item.rglob("*")) if path.is_file()}
        for status, item in files.items():  # A file with two names counts once.
            sizes[item.parent.name] += status.st_size
        yield f"{store.root}: {decimal(sizes.total())}"
        yield from (f"  {kind:<20}{decimal(size):>10}" for kind, size in sizes.most_common() if size)
        if clear:
            _refuse_if_busy(store)
            for item in items:
                untrusted.remove(item)
            remove_ids(store.root)
            yield "Cleared. Runs and bundles are untouched."


def _refuse_if_busy(store: Store) -> None:
    try:
        for job in store.root.glob("work/*"):
            with FileLock(store.area("locks") / job.name, blocking=False):
                pass
    except Timeout:
        raise InputError(f"a job is running in {store.root}; clear the cache when it has ended") from None
