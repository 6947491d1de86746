"""Makes sure that an entry's `prepare` keeps nothing from one case to the next.

A sample is cached under its own case alone, and which cases share a job depends on what the cache already holds. So a
sample must be the one that a newly imported copy of the entry would give.
"""

import importlib
import importlib.util
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.contract import Sample
from harness.contract.types import ENTRY_PACKAGE

FREE_SECONDS = 0.5
"""In each job. It is enough to check every case of a table."""
SHARE_OF_THE_WORK = 0.05
"""Beyond that, checks may add this share to the time of `prepare`, since a new copy may have to load a network."""
ROUNDING = 1e-5
"""Of an array's largest value. Threads may add up numbers in single precision in another order."""


class PrepareKeepsState(Exception):
    """An entry's `prepare` gave two different samples for one case."""


@dataclass
class StateCheck:
    """Follows the calls of `prepare` in one job."""

    folder: Path
    cases: int = 0
    preparing_seconds: float = 0.0
    checking_seconds: float = 0.0
    can_import_again: bool = True

    def verify(self, sample: Sample, seconds: float, prepare_with: Callable[[ModuleType], Sample]) -> None:
        """`prepare_with` makes this sample again, with the module that it is given."""
        self.cases += 1
        self.preparing_seconds += seconds
        if not self._is_due():
            return
        started = time.perf_counter()
        with _entry_set_aside(self.folder):
            try:
                again = prepare_with(importlib.import_module(f"{ENTRY_PACKAGE}.method"))
            except Exception as error:  # Some libraries refuse to register a network's name twice.
                print(f"`prepare` is not checked for state, since a second copy of the entry fails: {error!r}")
                self.can_import_again = False
                return
        _require_same(sample, again)
        self.checking_seconds += time.perf_counter() - started

    def _is_due(self) -> bool:
        """The first case has met no other. The second is always checked, and later ones as far as time allows."""
        allowed_seconds = FREE_SECONDS + SHARE_OF_THE_WORK * self.preparing_seconds
        return self.can_import_again and self.cases > 1 and self.checking_seconds < allowed_seconds


@contextmanager
def _entry_set_aside(folder: Path) -> Iterator[None]:
    """Meanwhile, the entry's own modules are imported anew. Libraries and `zoo.common` stay, with their caches."""
    package = sys.modules[ENTRY_PACKAGE]
    in_use = {name: sys.modules.pop(name) for name in _entry_modules(folder)}
    assert package.__spec__
    sys.modules[ENTRY_PACKAGE] = importlib.util.module_from_spec(package.__spec__)
    try:
        yield
    finally:
        for name in _entry_modules(folder):
            del sys.modules[name]
        sys.modules.update(in_use)


def _entry_modules(folder: Path) -> list[str]:
    """Those of its package, and helpers that it imported by their bare names."""
    helpers = [path.stem for path in folder.iterdir() if _comes_from(sys.modules.get(path.stem), path)]
    tops = {ENTRY_PACKAGE, *helpers}
    return [name for name in list(sys.modules) if name.partition(".")[0] in tops]


def _comes_from(module: ModuleType | None, path: Path) -> bool:
    return str(path) in (getattr(module, "__file__", None), *getattr(module, "__path__", ()))


def _require_same(sample: Sample, again: Sample) -> None:
    if list(sample) != list(again) or not all(_is_same(sample[name], again[name]) for name in sample):
        raise PrepareKeepsState(
            "`prepare` gives another sample for a case when it has prepared other cases before, or when it is called "
            "again. It must keep nothing between calls. Learn from several patients in `fit`, and make a random "
            "generator inside `prepare`, from `context.seed`"
        )


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, float) and isinstance(second, float):  # A table has thousands, and NumPy is slow on each.
        return math.isclose(first, second, rel_tol=ROUNDING) or (math.isnan(first) and math.isnan(second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_is_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    if np.array_equal(first, second):
        return True
    first = np.asarray(first)
    second = np.asarray(second)
    if first.shape != second.shape or not first.dtype.kind == second.dtype.kind == "f":
        return False
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return bool(np.allclose(first, second, rtol=0, atol=ROUNDING * largest, equal_nan=True))
