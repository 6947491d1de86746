"""Turns one case into the entry's sample. This step is given no labels."""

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
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.files import read_json
from harness.steps.align import LesionMask, RegisteredImage
from harness.steps.method import Method, refuse_outside_code
from harness.steps.stateless import StateCheck

SAMPLE = "sample.safetensors"


class TableValues(Values):
    """A lesion's values in the table's feature columns.

    They are packed as bytes, since writing a wide table's values as JSON would take longer than fitting on them.
    """

    names: File
    """A JSON list of the columns' titles."""
    packed: str
    """Little-endian doubles, in Base64."""

    @classmethod
    def pack(cls, names: File, values: np.ndarray) -> Self:
        """Packs a lesion's values, which are in the order of the `names`."""
        value_bytes = values.astype("<f8").tobytes()
        return cls(names=names, packed=base64.b64encode(value_bytes).decode())

    def load(self) -> dict[str, float]:
        values = np.frombuffer(base64.b64decode(self.packed), "<f8").tolist()
        return dict(zip(_read_names(self.names.path), values, strict=True))


@lru_cache(maxsize=1)
def _read_names(path: Path) -> list[str]:
    """Reads the titles once for all of a job's cases."""
    return read_json(path)


class CaseFiles(Values):
    """A `Case` whose images and features are still in files, with the entry that is to prepare it."""

    method: Method | None
    """None for an entry without a `prepare`."""
    images: dict[str, RegisteredImage]
    masks: dict[str, LesionMask]
    clinical: dict[str, float | str | None]
    features: TableValues | None
    size: float | None
    size_column: str
    extracted: dict[str, File]
    """The files of extracted radiomics, by the prefix that their features' names get."""
    trimmed_by: File | None = None
    """The mask whose range of slices becomes the case's `mask_slices`."""

    def case(self) -> Case:
        """Gives the case as an entry gets it. Images and masks are read only when they are used."""
        features = self.features.load() if self.features else {}
        for prefix, file in self.extracted.items():
            features |= {f"{prefix}_{name}": value for name, value in read_json(file.path).items()}
        return Case(
            images=LazyMapping(list(self.images), lambda name: self.images[name].load()),
            masks=LazyMapping(list(self.masks), lambda name: self.masks[name].load()),
            clinical=dict(self.clinical),
            features=features,
            size=self.size,
            size_column=self.size_column,
            mask_slices=_slices_covered_by(self.trimmed_by) if self.trimmed_by else None,
        )


def _slices_covered_by(mask_file: File) -> range:
    """Gives the axial slices from the first that the mask covers to the last."""
    is_covered = load_mask(mask_file.path).max(axis=(1, 2))
    covered = np.flatnonzero(is_covered)
    return range(covered[0], covered[-1] + 1)


class Prepared(Values):
    """How long a sample took. The step writes the sample itself as `SAMPLE`."""

    seconds: float = Field(ge=0, allow_inf_nan=False)

    def is_complete(self, step_input: CaseFiles, folder: Path) -> bool:
        return (folder / SAMPLE).is_file()


@StepRequirements(isolation=True, tasks_per_job=50)
def prepare(case_files: CaseFiles, step_context: StepContext) -> Prepared:
    """Calls the entry's `prepare`. Without one, the sample is the case's features, clinical numbers and size."""
    if case_files.method and hasattr(case_files.method.load(), "prepare"):
        return _prepare_by_the_entry(case_files, case_files.method, step_context)
    started = time.perf_counter()
    case = case_files.case()
    sample = {**case.features, **case.clinical_numbers()}
    if case.size is not None:
        sample["size"] = case.size
    save_sample(sample, step_context.out / SAMPLE)
    return Prepared(seconds=time.perf_counter() - started)


def _prepare_by_the_entry(case_files: CaseFiles, method: Method, step_context: StepContext) -> Prepared:
    """Calls the entry's `prepare`, and checks that the sample depends on nothing but the case and the entry."""

    def prepare_with(module: ModuleType) -> Sample:
        return module.prepare(case_files.case(), method.context(step_context))

    module = method.load()
    had_torch = "torch" in sys.modules
    started = time.perf_counter()
    sample = prepare_with(module)
    if not had_torch and "torch" in sys.modules:  # `prepare` imported it, too late for its generator to be seeded.
        sample = prepare_with(module)
    refuse_outside_code(method.folder.path)
    save_sample(sample, step_context.out / SAMPLE)
    seconds = time.perf_counter() - started
    _state_check(module, method.folder.path).verify(sample, seconds, prepare_with, step_context)
    return Prepared(seconds=seconds)


@lru_cache(maxsize=1)
def _state_check(module: ModuleType, folder: Path) -> StateCheck:
    """Gives the same check for as long as the same `module` is loaded, and a new one when it is loaded again."""
    return StateCheck(folder.resolve())
