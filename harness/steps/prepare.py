"""Turns one case into the entry's sample. No label is within reach."""

import base64
import sys
import time
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Self

import numpy as np
from pydantic import Field

from harness.contract import Case, Sample
from harness.contract.lazy import LazyMapping
from harness.contract.storage import load_mask, save_sample
from harness.execution.step import File, Needs, Values, Work
from harness.files import read_json
from harness.steps.align import LesionMask, RegisteredImage
from harness.steps.method import Method, refuse_outside_code
from harness.steps.stateless import StateCheck

SAMPLE = "sample.safetensors"


class TableValues(Values):
    """A lesion's values in the table's feature columns. As JSON, a wide table's would take longer than its fits."""

    names: File
    packed: str

    @classmethod
    def of(cls, names: File, values: np.ndarray) -> Self:
        return cls(names=names, packed=base64.b64encode(values.astype("<f8").tobytes()).decode())

    def load(self) -> dict[str, float]:
        values = np.frombuffer(base64.b64decode(self.packed), "<f8").tolist()
        return dict(zip(_read_names(self.names.path), values, strict=True))


_read_names = lru_cache(maxsize=1)(read_json)


class CaseFiles(Values):
    method: Method | None
    """None for an entry without a `prepare`."""
    images: dict[str, RegisteredImage]
    masks: dict[str, LesionMask]
    clinical: dict[str, float | str | None]
    features: TableValues | None
    size: float | None
    size_column: str
    extracted: dict[str, File]
    """Radiomics, by the prefix of their names."""
    trimmed_by: File | None = None
    """The mask of `mask_slices`."""

    def case(self) -> Case:
        features = self.features.load() if self.features else {}
        for prefix, file in self.extracted.items():
            features |= {f"{prefix}_{name}": value for name, value in read_json(file.path).items()}
        covered = load_mask(self.trimmed_by.path).max(axis=(1, 2)).nonzero()[0] if self.trimmed_by else None
        return Case(
            images=LazyMapping(list(self.images), lambda name: self.images[name].load()),
            masks=LazyMapping(list(self.masks), lambda name: self.masks[name].load()),
            clinical=dict(self.clinical),
            features=features,
            size=self.size,
            size_column=self.size_column,
            mask_slices=None if covered is None else range(covered[0], covered[-1] + 1),
        )


class Prepared(Values):
    """It also writes `SAMPLE`."""

    seconds: float = Field(ge=0, allow_inf_nan=False)

    def is_complete(self, given: CaseFiles, folder: Path) -> bool:
        return (folder / SAMPLE).is_file()


@Needs(isolation=True, tasks_a_job=50)
def prepare(given: CaseFiles, work: Work) -> Prepared:
    if given.method and hasattr(given.method.load(), "prepare"):
        return _by_the_entry(given, given.method, work)
    started = time.perf_counter()
    case = given.case()
    sample = {**case.features, **case.clinical_numbers(), **({} if case.size is None else {"size": case.size})}
    save_sample(sample, work.out / SAMPLE)
    return Prepared(seconds=time.perf_counter() - started)


def _by_the_entry(given: CaseFiles, method: Method, work: Work) -> Prepared:
    def prepare_with(module: ModuleType) -> Sample:
        return module.prepare(given.case(), method.context(work))

    module = method.load()
    had_torch = "torch" in sys.modules
    started = time.perf_counter()
    sample = prepare_with(module)
    if not had_torch and "torch" in sys.modules:  # `prepare` imported it, too late for its generator to be seeded.
        sample = prepare_with(module)
    refuse_outside_code(method.folder.path)
    save_sample(sample, work.out / SAMPLE)
    seconds = time.perf_counter() - started
    _state_check(module, method.folder.path).verify(sample, seconds, prepare_with, work)
    return Prepared(seconds=seconds)


@lru_cache(maxsize=1)
def _state_check(module: ModuleType, folder: Path) -> StateCheck:
    """One for each time that an entry is loaded."""
    return StateCheck(folder.resolve())
