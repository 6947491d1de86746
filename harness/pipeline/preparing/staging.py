"""Reads every file of a cohort into the store, and aligns its images."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from harness.cohort.columns.paths import is_from_windows
from harness.cohort.model import Cohort, ImageSource, Lesion, MaskSource
from harness.errors import InputError
from harness.execution.step import File
from harness.execution.store import Task, stamp
from harness.execution.workspace import Workspace
from harness.files import digest, file_digest
from harness.imaging.formats.companions import files_read
from harness.imaging.formats.sources import dicom_files, is_dicom_source, is_zip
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

Known = TypeVar("Known", bound=VolumeSummary)
VolumeSource = TypeVar("VolumeSource", ImageSource, MaskSource)


@dataclass(frozen=True)
class StagedVolume(Generic[Known]):
    task: Task[Any, Known]

    @property
    def facts(self) -> Known:
        return self.task.result

    @property
    def file(self) -> File:
        return self.task.file(VOLUME)

    @property
    def content(self) -> str:
        return self.facts.content


@dataclass(frozen=True)
class StagedCohort:
    """A cohort with those of its files that could be read."""

    cohort: Cohort
    workspace: Workspace
    images: Mapping[ImageSource, StagedVolume[ImageSummary]]
    masks: Mapping[MaskSource, StagedVolume[MaskSummary]]
    second_masks: Mapping[tuple[Lesion, str], Task[SecondMask, Agreement]] = field(default_factory=dict)
    """By lesion and image."""
    _alignments: dict[tuple[Lesion, str], Task[ImageAndMask, Alignment]] = field(default_factory=dict)

    def image(self, lesion: Lesion, name: str) -> StagedVolume[ImageSummary]:
        return self.images[lesion.images[name]]

    def mask(self, lesion: Lesion, name: str) -> StagedVolume[MaskSummary]:
        return self.masks[lesion.masks[name]]

    def volume_ml(self, lesion: Lesion) -> float | None:
        return self.mask(lesion, self.cohort.benchmark.image_names[0]).facts.volume_ml if lesion.masks else None

    def largest(self, patient: str) -> list[Lesion]:
        """Those that stand for the patient in a table: where any lacks a mask, all of them."""
        lesions = self.cohort.patients[patient]
        volumes = [self.volume_ml(lesion) or 0 for lesion in lesions]
        return [own for own, ml in zip(lesions, volumes, strict=True) if ml == max(volumes) or not all(volumes)]

    def alignment(self, lesion: Lesion, name: str) -> Task[ImageAndMask, Alignment]:
        if (lesion, name) not in self._alignments:
            image, mask, drawn_on = self.image(lesion, name), self.mask(lesion, name), lesion.masks[name].drawn_on
            reference = self.images[drawn_on].file if name in self.cohort.benchmark.registered else None
            pair = ImageAndMask(image=image.file, mask=mask.file, reference=reference)
            self._alignments[lesion, name] = self.workspace.task(align, pair)
        return self._alignments[lesion, name]

    def align(self, lesions: Iterable[Lesion]) -> list[Lesion]:
        """Aligns every image of those that have masks and whose files could all be read, and returns them."""
        files = {
            own: {*own.images.values(), *own.masks.values(), *own.second_masks.values()} for own in lesions if own.masks
        }
        read = [own for own, sources in files.items() if all(s in self.images or s in self.masks for s in sources)]
        tasks = (self.alignment(lesion, name) for lesion in read for name in lesion.images)
        self.workspace.require("Aligning images and masks", tasks)
        return read

    def placed(self, lesion: Lesion, name: str) -> RegisteredImage:
        return RegisteredImage(image=self.image(lesion, name).file, grid=self.alignment(lesion, name).result.grid)

    def outline(self, lesion: Lesion, name: str) -> LesionMask:
        return LesionMask(mask=self.alignment(lesion, name).file(MASK), grid=self.alignment(lesion, name).result.grid)


def stage_cohort(cohort: Cohort, workspace: Workspace) -> tuple[StagedCohort, list[str]]:
    """With the problems of its files. All are read, whichever entries run: the patients must not depend on those."""
    users: dict[ImageSource | MaskSource, Lesion] = {}
    for lesion in sorted(cohort.lesions, key=lambda lesion: lesion.row):
        sources = (lesion.images, lesion.masks, lesion.second_masks)
        users |= {source: users.get(source, lesion) for own in sources for source in own.values()}
    paths = list(dict.fromkeys(source.path for source in users))
    with ThreadPoolExecutor(workspace.capacity.cores) as pool:
        found = dict(zip(paths, pool.map(_file, paths), strict=True))
    faults = {source: fault for source in users if isinstance(fault := found[source.path], str)}
    files = {source: file for source in users if isinstance(file := found[source.path], File)}

    def read(title: str, tasks: Mapping[VolumeSource, Task[Any, Known]]) -> dict[VolumeSource, StagedVolume[Known]]:
        workspace.require(title, tasks.values())
        faults.update({source: problem for source, task in tasks.items() if (problem := task.take_problem())})
        return {source: StagedVolume(task) for source, task in tasks.items() if source not in faults}

    scans = {s: ImageFile(source=file, pick=s.pick) for s, file in files.items() if isinstance(s, ImageSource)}
    images, masks = read("Reading images", {s: workspace.task(read_image, given) for s, given in scans.items()}), {}
    for source, file in files.items():
        if isinstance(source, MaskSource):
            needs_grid, image = is_zip(source.path) or is_dicom_source(source.path), images.get(source.drawn_on)
            if image or not needs_grid:
                given = MaskFile(source=file, segment=source.segment, grid=image.file if image and needs_grid else None)
                masks[source] = workspace.task(read_mask, given)
    staged = StagedCohort(cohort, workspace, images, read("Reading masks", masks))
    return staged, [f"{cohort.where(users[own])}: {own}: {faults[own]}" for own in users if own in faults]


def _file(path: Path) -> File | str:
    """The file or folder, known by all of its content that is read, or why it cannot be had."""
    try:
        is_dicom = is_dicom_source(path)
        stamps = tuple((own, stamp(own)) for own in (dicom_files if is_dicom else files_read)(path))
        digests = [file_digest(own) for own, _ in stamps]
        identity = digest(sorted(digests) if is_dicom else digests)
        return File(path=path, identity=identity, outside_store=True, stamps=stamps)
    except InputError as error:
        return str(error)
    except FileNotFoundError:
        hint = "; write the path from the table's folder onwards, without the drive" if is_from_windows(path) else ""
        return f"file not found{hint}"
    except (OSError, ValueError) as error:
        return f"cannot be read: {getattr(error, 'strerror', error)}"
