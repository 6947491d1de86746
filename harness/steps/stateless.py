"""Makes sure that an entry's `prepare` keeps nothing from one case to the next.

A sample's cache key does not include the cases that were prepared before it, and which cases share a job depends on
what the cache already holds. So a sample must be the one that a newly imported copy of the entry would give.
"""

import importlib
import importlib.util
import math
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.contract import Sample
from harness.contract.types import ENTRY_PACKAGE
from harness.execution.step import StepContext

FREE_SECONDS = 0.5
"""The time that checks may take in each job. It is enough to check every case of a table."""
SHARE_OF_PREPARING_TIME = 0.05
"""Beyond `FREE_SECONDS`, checks may take this share of the time that `prepare` took.

The time is limited because each new copy of the entry may have to load a network.
"""
ROUNDING_TOLERANCE = 1e-5
"""Two samples may differ by this share of an array's largest value, since threads add up numbers in any order."""
KEEPS_STATE = (
    "`prepare` gives another sample for a case when it has prepared other cases before, or when it is called again. "
    "It must keep nothing between calls. Learn from several patients in `fit`, and make a random generator inside "
    "`prepare`, from `context.seed`"
)

Preparation = Callable[[ModuleType], Sample]
"""Prepares one particular case, with the copy of the entry that it is given."""

_SECOND_CASE = 2


class PrepareKeepsState(Exception):
    """An entry's `prepare` gave two different samples for one case."""


@dataclass
class StateCheck:
    """Follows the calls of `prepare` in one job."""

    folder: Path
    sample_folders: list[Path] = field(default_factory=list)
    """The output folder of each case that was prepared so far."""
    prepare_first_case: Preparation | None = None
    preparing_seconds: float = 0.0
    checking_seconds: float = 0.0
    can_import_again: bool = True

    def verify(self, sample: Sample, seconds: float, prepare_with: Preparation, step_context: StepContext) -> None:
        """Raises `PrepareKeepsState` if a new copy of the entry gives another sample. Not every case is checked.

        `sample` took `seconds` to prepare, and `prepare_with` prepares the same case again.
        """
        self.sample_folders.append(step_context.out)
        self.preparing_seconds += seconds
        if self.prepare_first_case is None:  # No earlier case can affect the first, so it needs no check.
            self.prepare_first_case = prepare_with
            return
        if not self._is_check_due(step_context):
            return
        started = time.perf_counter()
        fresh_sample = self._prepare_by_a_new_copy(prepare_with)
        if fresh_sample is None and self._prepare_by_a_new_copy(self.prepare_first_case) is None:
            # Some libraries refuse to register a network's name twice.
            print("`prepare` is not checked for state, since a second copy of the entry fails on every case.")
            self.can_import_again = False
        elif fresh_sample is None or not _is_same_sample(sample, fresh_sample):
            self._withdraw_samples()
            raise PrepareKeepsState(KEEPS_STATE)
        self.checking_seconds += time.perf_counter() - started

    def _is_check_due(self, step_context: StepContext) -> bool:
        """Whether to check the present case.

        The second case is always checked, to fail an entry early, and so is the last, which any other could affect.
        The rest are checked while there is time.
        """
        is_always_checked = len(self.sample_folders) == _SECOND_CASE or step_context.ends_the_job
        allowed_seconds = FREE_SECONDS + SHARE_OF_PREPARING_TIME * self.preparing_seconds
        return self.can_import_again and (is_always_checked or self.checking_seconds < allowed_seconds)

    def _prepare_by_a_new_copy(self, prepare_with: Preparation) -> Sample | None:
        """Imports the entry anew and prepares a case with it. Gives None if that fails."""
        with _entry_modules_hidden(self.folder):
            try:
                return prepare_with(importlib.import_module(f"{ENTRY_PACKAGE}.method"))
            except Exception:
                traceback.print_exc()
                return None

    def _withdraw_samples(self) -> None:
        """Deletes the job's samples.

        If they stayed in the cache, the next run would prepare too few cases to find the same fault again.
        """
        for folder in self.sample_folders:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _entry_modules_hidden(folder: Path) -> Iterator[None]:
    """Hides the entry's modules, so that the block imports them anew. Libraries and `zoo.common` keep their caches."""
    package = sys.modules[ENTRY_PACKAGE]
    hidden_modules = {name: sys.modules.pop(name) for name in _entry_modules(folder)}
    assert package.__spec__
    sys.modules[ENTRY_PACKAGE] = importlib.util.module_from_spec(package.__spec__)
    try:
        yield
    finally:
        for name in _entry_modules(folder):
            del sys.modules[name]
        sys.modules.update(hidden_modules)


def _entry_modules(folder: Path) -> list[str]:
    """Gives the names of the loaded modules of the entry's package, and of helpers imported by their bare names."""
    helpers = [path.stem for path in folder.iterdir() if _comes_from(sys.modules.get(path.stem), path)]
    top_level_names = {ENTRY_PACKAGE, *helpers}
    return [name for name in list(sys.modules) if name.partition(".")[0] in top_level_names]


def _comes_from(module: ModuleType | None, path: Path) -> bool:
    """Whether the module was loaded from this file or, if it is a package, from this folder."""
    return str(path) in (getattr(module, "__file__", None), *getattr(module, "__path__", ()))


def _is_same_sample(first: Sample, second: Sample) -> bool:
    """Whether both have the same names, in the same order, with the same values."""
    return list(first) == list(second) and _is_same(dict(first), dict(second))


def _is_same(first: Any, second: Any) -> bool:
    """Whether two values are equal apart from `ROUNDING_TOLERANCE`. NaN equals NaN."""
    if isinstance(first, float) and isinstance(second, float):  # A table has thousands, and NumPy is slow on each.
        return math.isclose(first, second, rel_tol=ROUNDING_TOLERANCE) or (math.isnan(first) and math.isnan(second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_is_same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return np.array_equal(first, second) or _are_close_floats(np.asarray(first), np.asarray(second))


def _are_close_floats(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape or not first.dtype.kind == second.dtype.kind == "f":
        return False
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return bool(np.allclose(first, second, rtol=0, atol=ROUNDING_TOLERANCE * largest, equal_nan=True))
