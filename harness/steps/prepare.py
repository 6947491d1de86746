"""Turns one case into the entry's sample. No label is within reach."""

import time
from pathlib import Path

from pydantic import Field

from harness.contract import Case
from harness.contract.lazy import LazyMapping
from harness.contract.storage import load_mask, save_values
from harness.execution.step import File, Needs, Values, Work
from harness.files import read_json
from harness.steps.align import Outline, Placed
from harness.steps.method import Method, refuse_outside_code

SAMPLE = "sample.safetensors"


class CaseFiles(Values):
    method: Method | None
    """None for an entry without a `prepare`."""
    images: dict[str, Placed]
    masks: dict[str, Outline]
    clinical: dict[str, float | str | None]
    features: dict[str, float]
    """The table's own."""
    size: float | None
    size_column: str
    extracted: dict[str, File]
    """Radiomics, by the prefix of their names."""
    trimmed_by: File | None = None
    """The mask of `mask_slices`."""

    def case(self) -> Case:
        features = dict(self.features)
        for prefix, file in self.extracted.items():
            features |= {f"{prefix}_{name}": value for name, value in read_json(file.path).items()}
        covered = load_mask(self.trimmed_by.path).max(axis=(1, 2)).nonzero()[0] if self.trimmed_by else None
        return Case(
            images=LazyMapping(list(self.images), lambda name: self.images[name].load()),
            masks=LazyMapping(list(self.masks), lambda name: self.masks[name].load()),
            clinical=self.clinical,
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


@Needs(isolation=True, tasks_a_job=40)
def prepare(given: CaseFiles, work: Work) -> Prepared:
    own = getattr(given.method.load(), "prepare", None) if given.method else None
    started, case = time.perf_counter(), given.case()
    if own and given.method:
        sample = own(case, given.method.context(work))
        refuse_outside_code(given.method.folder.path)
    else:
        sample = {**case.features, **case.clinical_numbers(), **({} if case.size is None else {"size": case.size})}
    save_values(sample, work.out / SAMPLE)
    return Prepared(seconds=time.perf_counter() - started)
