"""Plans radiomics extraction. A task's cache key names no entry, so entries with equal settings share the task."""

from typing import Any

from harness.cohort.model import Lesion
from harness.contract import modality
from harness.contract.manifest import RadiomicsEngine, Region, RunSize
from harness.execution.group import Group
from harness.execution.step import File
from harness.execution.store import Task
from harness.files import read_json
from harness.pipeline.preparing.staging import StagedCohort, StagedVolume
from harness.steps.align import MASK
from harness.steps.extract import FEATURES, Extracted, Measurement, StoredFiles, StoredVolume, extract
from harness.steps.stability import FeatureFilePair

SPACING_MM: dict[RunSize, float] = {"paper": 1.0, "quick": 2.0, "verify": 2.0}
"""By budget, the voxel size to which images are resampled for radiomics."""


class ExtractionPlan:
    """The tasks that measure one region of one image, for every lesion of a cohort.

    Without `spacing_mm`, `params` are followed exactly as PyRadiomics would. With `as_stored`, the region is measured
    in the orientation of the user's files.
    """

    prefix: str
    """What the names of the extracted features begin with, such as `ct_arterial_tumour`."""
    tasks: dict[Lesion, Task[Measurement, Extracted]]
    second_mask_tasks: dict[Lesion, Task[Measurement, Extracted]]
    """The same measurement with the second mask, for the lesions that have one."""
    group: Group
    """All of these tasks, to be run together."""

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
    ) -> None:
        self.prefix = f"{image}_{region}"
        self.tasks = {}
        for lesion in staged.cohort.lesions:
            measurement = Measurement(
                image=staged.aligned_image(lesion, image),
                lesion=staged.aligned_mask(lesion, image),
                region=region,
                modality=modality(image),
                params=params,
                standard_spacing_mm=spacing_mm,
                engine=engine,
                stored=_stored_files(staged, lesion, image) if as_stored else None,
            )
            self.tasks[lesion] = staged.workspace.task(extract, measurement)

        # Lesions are matched by their table row, since `train` plans on edited copies of the staged lesions.
        second_mask_by_row = {lesion.row: task for (lesion, name), task in staged.second_masks.items() if name == image}
        self.second_mask_tasks = {}
        for lesion in staged.cohort.lesions:
            if second_mask := second_mask_by_row.get(lesion.row):
                measurement = _with_other_mask(self.tasks[lesion].step_input, second_mask.file(MASK))
                self.second_mask_tasks[lesion] = staged.workspace.task(extract, measurement)
        self.group = staged.workspace.group(
            "Extracting radiomics", [*self.tasks.values(), *self.second_mask_tasks.values()]
        )

    def features(self, lesion: Lesion, *, second: bool = False) -> dict[str, float]:
        """Reads the features that were measured with the lesion's mask or, with `second`, with its second mask."""
        task = self.second_mask_tasks[lesion] if second else self.tasks[lesion]
        features = read_json(task.folder / FEATURES)
        return {f"{self.prefix}_{name}": value for name, value in features.items()}

    def files_of_both_masks(self, lesion: Lesion) -> FeatureFilePair | None:
        """Gives the files with the features from the lesion's first and second mask, if it has two."""
        if lesion not in self.second_mask_tasks:
            return None
        return self.tasks[lesion].file(FEATURES), self.second_mask_tasks[lesion].file(FEATURES)

    def pop_problems(self) -> dict[Lesion, str]:
        """Says why lesions could not be measured, and drops those tasks from the cache so that they are tried again.

        Where both of a lesion's masks failed, the first mask's reason is given.
        """
        reasons = {}
        for subject, tasks in ((f"{self.prefix}, second mask", self.second_mask_tasks), (self.prefix, self.tasks)):
            for lesion, task in tasks.items():
                reason = task.pop_problem() if task.done else None
                if reason:
                    reasons[lesion] = f"{subject}: {reason}"
        return reasons


def _with_other_mask(measurement: Measurement, mask: File) -> Measurement:
    outline = measurement.lesion.model_copy(update={"mask": mask})
    return measurement.model_copy(update={"lesion": outline, "stored": None})


def _stored_files(staged: StagedCohort, lesion: Lesion, image: str) -> StoredFiles:
    """Gives the image and its mask, each with its affine in the user's file. A registered image gets no mask."""
    is_registered = image in staged.cohort.benchmark.registered_images
    return StoredFiles(
        image=_stored_volume(staged.image(lesion, image)),
        mask=None if is_registered else _stored_volume(staged.mask(lesion, image)),
    )


def _stored_volume(volume: StagedVolume[Any]) -> StoredVolume:
    return StoredVolume(volume=volume.file, affine=volume.summary.stored_affine)
