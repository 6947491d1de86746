"""Plans radiomics extraction. A task's key names no entry, so entries with equal settings share it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness.cohort.model import Lesion
from harness.contract import modality
from harness.contract.manifest import Region, Scale
from harness.execution.group import Group
from harness.execution.store import Task
from harness.files import digest, read_json
from harness.pipeline.staging import Staged
from harness.steps.extract import FEATURES, Extracted, Measurement, extract

SPACING_MM: dict[Scale, float] = {"paper": 1.0, "quick": 2.0, "verify": 2.0}


@dataclass(frozen=True, eq=False)
class Extraction:
    """One region of one image, for every lesion."""

    prefix: str
    tasks: Mapping[Lesion, Task[Measurement, Extracted]]
    group: Group

    def features(self, lesion: Lesion) -> dict[str, float]:
        found = read_json(self.tasks[lesion].folder / FEATURES)
        return {f"{self.prefix}_{name}": value for name, value in found.items()}

    def take_problems(self) -> dict[Lesion, str]:
        found = {lesion: task.take_problem() for lesion, task in self.tasks.items() if task.done}
        return {lesion: f"{self.prefix}: {problem}" for lesion, problem in found.items() if problem}


@dataclass(frozen=True)
class Extractions:
    staged: Staged
    planned: dict[str, Extraction] = field(default_factory=dict)

    def plan(self, image: str, region: Region, params: dict[str, Any], spacing_mm: float | None) -> Extraction:
        staged, key = self.staged, digest(image, region, params, spacing_mm)
        if key not in self.planned:
            how = partial(Measurement, region=region, modality=modality(image), params=params)
            tasks = {}
            for lesion in staged.cohort.lesions:
                placed, outline = staged.placed(lesion, image), staged.outline(lesion, image)
                given = how(image=placed, lesion=outline, standard_spacing_mm=spacing_mm)
                tasks[lesion] = staged.workspace.task(extract, given)
            group = staged.workspace.group("Extracting radiomics", tasks.values())
            self.planned[key] = Extraction(f"{image}_{region}", tasks, group)
        return self.planned[key]
