"""Plans radiomics extraction. A task's key names no entry, so entries with equal settings share it."""

from functools import partial
from typing import Any

from harness.cohort.model import Lesion
from harness.contract import modality
from harness.contract.manifest import RadiomicsEngine, Region, RunSize
from harness.execution.step import File
from harness.execution.store import Task
from harness.files import read_json
from harness.pipeline.preparing.staging import StagedCohort, StagedVolume
from harness.steps.align import MASK
from harness.steps.extract import FEATURES, Extracted, Measurement, StoredFiles, StoredVolume, extract

SPACING_MM: dict[RunSize, float] = {"paper": 1.0, "quick": 2.0, "verify": 2.0}


class ExtractionPlan:
    """One region of one image, for every lesion."""

    def __init__(
        self,
        staged: StagedCohort,
        image: str,
        region: Region,
        params: dict[str, Any],
        spacing_mm: float | None,
        engine: RadiomicsEngine = "mvi-zoo",
        *,
        as_stored: bool = False,
    ):
        how = partial(Measurement, region=region, modality=modality(image), params=params, engine=engine)
        self.prefix, self.tasks = f"{image}_{region}", dict[Lesion, Task[Measurement, Extracted]]()
        for lesion in staged.cohort.lesions:
            placed, outline = staged.placed(lesion, image), staged.outline(lesion, image)
            stored = _stored_files(staged, lesion, image) if as_stored else None
            given = how(image=placed, lesion=outline, standard_spacing_mm=spacing_mm, stored=stored)
            self.tasks[lesion] = staged.workspace.task(extract, given)
        self.second: dict[Lesion, Task[Measurement, Extracted]] = {}
        for lesion in (lesion for lesion, name in staged.second_masks if name == image):
            first = self.tasks[lesion].given
            outline = first.lesion.model_copy(update={"mask": staged.second_masks[lesion, image].file(MASK)})
            self.second[lesion] = staged.workspace.task(
                extract, first.model_copy(update={"lesion": outline, "stored": None})
            )
        self.group = staged.workspace.group("Extracting radiomics", [*self.tasks.values(), *self.second.values()])

    def features(self, lesion: Lesion, *, second: bool = False) -> dict[str, float]:
        found = read_json((self.second if second else self.tasks)[lesion].folder / FEATURES)
        return {f"{self.prefix}_{name}": value for name, value in found.items()}

    def readings(self, lesion: Lesion) -> tuple[File, File] | None:
        """The features from each of its two masks, if it has two."""
        second = self.second.get(lesion)
        return (self.tasks[lesion].file(FEATURES), second.file(FEATURES)) if second else None

    def take_problems(self) -> dict[Lesion, str]:
        found: dict[Lesion, str] = {}
        for what, tasks in ((f"{self.prefix}, second mask", self.second), (self.prefix, self.tasks)):
            found |= {
                own: f"{what}: {why}" for own, task in tasks.items() if task.done and (why := task.take_problem())
            }
        return found


def _stored_files(staged: StagedCohort, lesion: Lesion, image: str) -> StoredFiles:
    def stored(volume: StagedVolume[Any]) -> StoredVolume:
        return StoredVolume(volume=volume.file, affine=volume.facts.stored_affine)

    is_registered = image in staged.cohort.benchmark.registered
    mask = None if is_registered else stored(staged.mask(lesion, image))
    return StoredFiles(image=stored(staged.image(lesion, image)), mask=mask)
