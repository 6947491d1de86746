"""A case is what an entry's `prepare` gets of one lesion: only the entry's inputs, and never a label or an id."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.cohort.model import Lesion
from harness.cohort.spreadsheet.rows import normalised_text
from harness.execution.step import File
from harness.files import digest, json_text
from harness.pipeline.planning.extraction import ExtractionPlan
from harness.pipeline.planning.recipe import Inputs
from harness.pipeline.preparing.staging import StagedCohort
from harness.steps.align import RegisteredImage
from harness.steps.extract import FEATURES
from harness.steps.prepare import CaseFiles, TableValues

DEFAULT_SIZE_COLUMN = "size"
"""A case's `size_column` if the benchmark names no column for the size."""


def keep_feature_names(staged: StagedCohort) -> File:
    """Puts the titles of the table's feature columns into the cache, where all cases can share them."""
    file_name = "features.json"
    titles = list(staged.cohort.lesions[0].features)
    folder = staged.workspace.store.keep("columns", {file_name: json_text(titles)})
    return File(path=folder.path / file_name, identity=folder.identity)


@dataclass(frozen=True)
class CaseBuilder:
    """Builds the cases of one entry on one cohort."""

    staged: StagedCohort
    inputs: Inputs
    extractions: Sequence[ExtractionPlan]

    def image(self, lesion: Lesion, name: str) -> RegisteredImage:
        """Gives the image as the entry gets it: aligned by registration, or else in the position that its header gives.

        An entry that segments gets it unaligned: registration follows the mask, and so would reveal where the lesion
        is. If only some lesions have a mask, no image is aligned.
        """
        if self.staged.cohort.benchmark.has_masks and "training_mask" not in self.inputs.given:
            return self.staged.aligned_image(lesion, name)
        return RegisteredImage(image=self.staged.image(lesion, name).file)

    def case(self, lesion: Lesion, trimmed_by: File | None) -> CaseFiles:
        """Gives the lesion's case, whose `method` is still None.

        `trimmed_by` is the mask whose range of slices becomes the case's `mask_slices`.
        """
        inputs = self.inputs
        image_names = inputs.images if "images" in inputs.given else []
        mask_names = inputs.images if "mask" in inputs.given else []
        return CaseFiles(
            method=None,
            images={name: self.image(lesion, name) for name in image_names},
            masks={name: self.staged.aligned_mask(lesion, name) for name in mask_names},
            clinical={column: lesion.clinical[column] for column in inputs.clinical},
            size=lesion.comparator_values[inputs.size] if inputs.size else None,
            size_column=self._size_column,
            features=TableValues.pack(self._feature_names, lesion.features.array) if inputs.precomputed else None,
            extracted={extraction.prefix: extraction.tasks[lesion].file(FEATURES) for extraction in self.extractions},
            trimmed_by=trimmed_by,
        )

    def content_digest(self, lesion: Lesion, case: CaseFiles) -> str:
        """Gives a digest of the data in a case, which is free of ids, labels and file formats.

        Training patients are shuffled by it, so any change to what goes into it changes predictions.
        """
        inputs = self.inputs
        contents = [self.staged.image(lesion, name).content for name in inputs.images]
        if lesion.masks and "training_mask" not in inputs.given:
            contents += [self.staged.mask(lesion, name).content for name in inputs.images]
        if inputs.size:
            contents.append(repr(case.size))

        cells = [(normalised_text(column), repr(value)) for column, value in case.clinical.items()]
        if inputs.precomputed:
            feature_texts = [repr(value) for value in lesion.features.array.tolist()]
            cells += zip(self._normalised_feature_names, feature_texts, strict=True)
        return digest(contents, sorted(cells))

    @cached_property
    def _size_column(self) -> str:
        """The title of the size column. If it is also a clinical column, it is spelled as it is there."""
        title = self.inputs.size or DEFAULT_SIZE_COLUMN
        for column in self.inputs.clinical:
            if normalised_text(column) == normalised_text(title):
                return column
        return title

    @cached_property
    def _feature_names(self) -> File:
        return keep_feature_names(self.staged)

    @cached_property
    def _normalised_feature_names(self) -> list[str]:
        return [normalised_text(name) for name in self.staged.cohort.lesions[0].features]
