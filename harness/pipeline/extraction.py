"""Plans radiomics extraction. A task's key names no entry, so entries with equal settings share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.cohort.model import Lesion
from harness.contract import modality
from harness.contract.manifest import Scale
from harness.execution.group import Group
from harness.execution.store import Task
from harness.files import digest
from harness.pipeline.staging import Staged

SPACING_MM: dict[Scale, float] = {"paper": 1.0, "quick": 2.0, "verify": 2.0}


@dataclass(frozen=True, eq=False)
class Extraction:
    """One region of one image, for every lesion."""

    prefix: str
    tasks: Mapping[Lesion, Task]
    alignments: Sequence[Task]
    group: Group

    def take_problems(self) -> dict[Lesion, str]:
        found = {lesion: task.take_problem() for lesion, task in self.tasks.items() if task.done}
        return {lesion: f"{self.prefix}: {problem}" for lesion, problem in found.items() if problem}


@dataclass(frozen=True)
class Extractions:
    staged: Staged
    planned: dict[str, Extraction] = field(default_factory=dict)

    def plan(self, image: str, region: str, params: dict[str, Any], standard_spacing_mm: float | None) -> Extraction:
        """Without a standard spacing, `params` are followed exactly as PyRadiomics would."""
        spec = {
            "params": params,
            "modality": modality(image),
            "region": region,
            "standard_spacing_mm": standard_spacing_mm,
        }
        key = digest(image, spec)
        if key not in self.planned:
            staged, bench = self.staged, self.staged.bench
            alignments = {lesion: staged.alignment(lesion, image) for lesion in staged.cohort.lesions}
            tasks = {}
            for lesion, aligned in alignments.items():
                inputs = {"mask": aligned.output("mask.npz"), "grid": aligned.output("grid.json")}
                tasks[lesion] = bench.task("extract", spec, {"image": staged.image(lesion, image).file, **inputs})
            group = Group("Extracting radiomics", list(tasks.values()), bench.backend())
            self.planned[key] = Extraction(f"{image}_{region}", tasks, list(alignments.values()), group)
        return self.planned[key]
