"""Staging reads every image and mask of a cohort into the cache, in one format and one orientation."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from harness.cohort.columns.paths import is_from_windows
from harness.cohort.model import Cohort, ImageSource, Lesion, MaskSource
from harness.errors import InputError
from harness.execution.step import File
from harness.execution.store import Task, size_and_mtime
from harness.execution.workspace import Workspace
from harness.files import digest, file_digest
from harness.imaging.formats.companions import files_read
from harness.imaging.formats.sources import dicom_files, is_dicom_source, is_zip
from harness.pipeline.preparing.findings import lesion_problem
from harness.problems import CORRECT_TABLE, REPLACE_FILE, Problem
from harness.steps.align import MASK, Alignment, ImageAndMask, LesionMask, RegisteredImage, align
from harness.steps.read import (
    VOLUME,
    ImageFile,
    ImageSummary,
    MaskFile,
    MaskSummary,
    VolumeSummary,
    read_image,
    read_mask,
)
from harness.steps.second_mask import Agreement, SecondMask

FILE_NOT_FOUND = "file not found"
UNREADABLE_FILE = "unreadable file"
UNUSABLE_IMAGE = "unusable image"
UNUSABLE_MASK = "unusable mask"

SummaryType = TypeVar("SummaryType", bound=VolumeSummary)
SourceType = TypeVar("SourceType", ImageSource, MaskSource)


@dataclass(frozen=True)
class StagedVolume(Generic[SummaryType]):
    """An image or a mask that has been read into the cache."""

    task: Task[Any, SummaryType]

    @property
    def summary(self) -> SummaryType:
        """What was noted about the volume while it was read."""
        return self.task.result

    @property
    def file(self) -> File:
        return self.task.file(VOLUME)

    @property
    def content(self) -> str:
        """A digest of the voxel values."""
        return self.summary.content


@dataclass(frozen=True)
class StagedCohort:
    """A cohort with those of its files that could be read.

    Where a method takes a `name`, that is the name of one of the benchmark's images, such as `ct_arterial`.
    """

    cohort: Cohort
    workspace: Workspace
    images: Mapping[ImageSource, StagedVolume[ImageSummary]]
    masks: Mapping[MaskSource, StagedVolume[MaskSummary]]
    second_masks: Mapping[tuple[Lesion, str], Task[SecondMask, Agreement]] = field(default_factory=dict)
    """The task that placed each second mask, by lesion and image name."""
    _alignments: dict[tuple[Lesion, str], Task[ImageAndMask, Alignment]] = field(default_factory=dict)

    def image(self, lesion: Lesion, name: str) -> StagedVolume[ImageSummary]:
        return self.images[lesion.images[name]]

    def mask(self, lesion: Lesion, name: str) -> StagedVolume[MaskSummary]:
        return self.masks[lesion.masks[name]]

    def volume_ml(self, lesion: Lesion) -> float | None:
        """Gives the volume of the lesion's mask on the first image, or None if it has no mask."""
        if not lesion.masks:
            return None
        first_image = self.cohort.benchmark.image_names[0]
        return self.mask(lesion, first_image).summary.volume_ml

    def largest_lesions(self, patient: str) -> list[Lesion]:
        """Gives the patient's largest lesion, or several of equal size. If any lacks a mask, it gives all of them."""
        lesions = self.cohort.patients[patient]
        volumes_ml = [self.volume_ml(lesion) or 0 for lesion in lesions]
        if not all(volumes_ml):
            return list(lesions)
        largest_ml = max(volumes_ml)
        return [lesion for lesion, volume_ml in zip(lesions, volumes_ml, strict=True) if volume_ml == largest_ml]

    def alignment(self, lesion: Lesion, name: str) -> Task[ImageAndMask, Alignment]:
        """Gives the task that brings this image and the lesion's mask together. `align` runs these tasks."""
        if (lesion, name) not in self._alignments:
            is_registered = name in self.cohort.benchmark.registered_images
            pair = ImageAndMask(
                image=self.image(lesion, name).file,
                mask=self.mask(lesion, name).file,
                reference=self.images[lesion.masks[name].drawn_on].file if is_registered else None,
            )
            self._alignments[lesion, name] = self.workspace.task(align, pair)
        return self._alignments[lesion, name]

    def align(self, lesions: Iterable[Lesion]) -> list[Lesion]:
        """Aligns the images of the lesions that have masks and whose files could all be read, and returns those."""
        complete_lesions = [lesion for lesion in dict.fromkeys(lesions) if lesion.masks and self._is_staged(lesion)]
        tasks = [self.alignment(lesion, name) for lesion in complete_lesions for name in lesion.images]
        self.workspace.require("Aligning images and masks", tasks)
        return complete_lesions

    def aligned_image(self, lesion: Lesion, name: str) -> RegisteredImage:
        """Gives the image where its alignment has put it, as a step's input."""
        return RegisteredImage(image=self.image(lesion, name).file, grid=self.alignment(lesion, name).result.grid)

    def aligned_mask(self, lesion: Lesion, name: str) -> LesionMask:
        """Gives the lesion's mask on the voxels of the aligned image, as a step's input."""
        alignment = self.alignment(lesion, name)
        return LesionMask(mask=alignment.file(MASK), grid=alignment.result.grid)

    def _is_staged(self, lesion: Lesion) -> bool:
        return all(source in self.images or source in self.masks for source in _sources_of(lesion))


class _Fault(NamedTuple):
    """Why a file cannot be read into the cache."""

    kind: str
    cause: str


_Faults = dict[ImageSource | MaskSource, _Fault]


def stage_cohort(cohort: Cohort, workspace: Workspace) -> tuple[StagedCohort, list[Problem]]:
    """Reads the cohort's images and masks, and returns it with a problem for each file that cannot be read.

    All files are read, whichever entries run, so that the choice of entries cannot change the choice of patients.
    """
    first_lesion_of: dict[ImageSource | MaskSource, Lesion] = {}
    for lesion in sorted(cohort.lesions, key=lambda lesion: lesion.row):
        for source in _sources_of(lesion):
            first_lesion_of.setdefault(source, lesion)

    files, file_faults = _identify_files(list(first_lesion_of), threads=workspace.capacity.cores)
    images, image_faults = _read_volumes(workspace, "Reading images", _image_tasks(workspace, files), UNUSABLE_IMAGE)
    masks, mask_faults = _read_volumes(workspace, "Reading masks", _mask_tasks(workspace, files, images), UNUSABLE_MASK)

    faults = file_faults | image_faults | mask_faults
    problems = []
    for source, lesion in first_lesion_of.items():
        if fault := faults.get(source):
            cause = f"{source}: {fault.cause}"
            remedies = (CORRECT_TABLE, REPLACE_FILE)
            problems.append(lesion_problem(cohort, lesion, fault.kind, cause, source=source, remedies=remedies))
    return StagedCohort(cohort, workspace, images, masks), problems


def _sources_of(lesion: Lesion) -> list[ImageSource | MaskSource]:
    return [*lesion.images.values(), *lesion.masks.values(), *lesion.second_masks.values()]


def _identify_files(
    sources: list[ImageSource | MaskSource], threads: int
) -> tuple[dict[ImageSource | MaskSource, File], _Faults]:
    """Hashes the file of each source. A file that several sources share is hashed once."""
    paths = list(dict.fromkeys(source.path for source in sources))
    with ThreadPoolExecutor(threads) as pool:
        outcomes = dict(zip(paths, pool.map(_identify_file, paths), strict=True))
    files = {}
    faults = {}
    for source in sources:
        outcome = outcomes[source.path]
        if isinstance(outcome, File):
            files[source] = outcome
        else:
            faults[source] = outcome
    return files, faults


def _identify_file(path: Path) -> File | _Fault:
    """Gives a user's file or DICOM folder an identity, which is a digest of all the files that will be read for it."""
    try:
        is_dicom = is_dicom_source(path)
        parts = dicom_files(path) if is_dicom else files_read(path)
        stamps = tuple((part, size_and_mtime(part)) for part in parts)
        digests = [file_digest(part) for part, _ in stamps]
    except InputError as error:
        return _Fault(UNREADABLE_FILE, str(error))
    except FileNotFoundError:
        hint = "; write the path from the table's folder onwards, without the drive" if is_from_windows(path) else ""
        return _Fault(FILE_NOT_FOUND, f"file not found{hint}")
    except (OSError, ValueError) as error:
        return _Fault(UNREADABLE_FILE, f"cannot be read: {getattr(error, 'strerror', error)}")
    if is_dicom:
        digests.sort()  # The names and the order of a series' files mean nothing.
    return File(path=path, identity=digest(digests), outside_store=True, stamps=stamps)


def _image_tasks(
    workspace: Workspace, files: Mapping[ImageSource | MaskSource, File]
) -> dict[ImageSource, Task[ImageFile, ImageSummary]]:
    return {
        source: workspace.task(read_image, ImageFile(source=file, selector=source.selector))
        for source, file in files.items()
        if isinstance(source, ImageSource)
    }


def _mask_tasks(
    workspace: Workspace,
    files: Mapping[ImageSource | MaskSource, File],
    images: Mapping[ImageSource, StagedVolume[ImageSummary]],
) -> dict[MaskSource, Task[MaskFile, MaskSummary]]:
    """Plans the reading of masks. A DICOM mask needs its image's grid, so it is skipped if that image is unreadable."""
    tasks = {}
    for source, file in files.items():
        if not isinstance(source, MaskSource):
            continue
        needs_grid = is_zip(source.path) or is_dicom_source(source.path)
        if needs_grid and source.drawn_on not in images:
            continue
        grid = images[source.drawn_on].file if needs_grid else None
        tasks[source] = workspace.task(read_mask, MaskFile(source=file, segment=source.segment, grid=grid))
    return tasks


def _read_volumes(
    workspace: Workspace, title: str, tasks: Mapping[SourceType, Task[Any, SummaryType]], fault_kind: str
) -> tuple[dict[SourceType, StagedVolume[SummaryType]], _Faults]:
    """Runs tasks that read files, and separates the volumes that were read from the files that were refused."""
    workspace.require(title, tasks.values())
    volumes = {}
    faults: _Faults = {}
    for source, task in tasks.items():
        if cause := task.pop_problem():
            faults[source] = _Fault(fault_kind, cause)
        else:
            volumes[source] = StagedVolume(task)
    return volumes, faults
