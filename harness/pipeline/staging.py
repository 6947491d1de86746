"""Reads and checks every file of a cohort, and plans the alignment of its images."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import multimode
from typing import Any

import numpy as np

from harness.cohort.model import Cohort, ImageSource, Lesion, MaskSource
from harness.cohort.paths import is_from_windows
from harness.errors import InputError
from harness.execution.store import Input, Task
from harness.files import digest, file_digest
from harness.imaging import affines
from harness.imaging.companions import files_read
from harness.imaging.sources import MAX_SHARE_OUTSIDE, dicom_files, is_dicom_source, is_zip
from harness.pipeline.workbench import Workbench

Source = ImageSource | MaskSource

# Features use up to 10 mm around a lesion. An image that is registered may yet be moved by a breath-hold.
NEAR_MM, NEAR_BEFORE_REGISTRATION_MM = 10.0, 25.0


@dataclass(frozen=True)
class Volume:
    task: Task
    facts: Mapping[str, Any]

    @property
    def file(self) -> Input:
        return self.task.output("volume.mha")

    @property
    def content(self) -> str:
        return self.facts["content"]


@dataclass(frozen=True)
class Staged:
    cohort: Cohort
    bench: Workbench
    volumes: Mapping[Source, Volume]
    missing_within_mm: Mapping[tuple[Lesion, str], float] = field(default_factory=dict)
    """By lesion and image name: how close NaN voxels come, where they are near."""

    def image(self, lesion: Lesion, name: str) -> Volume:
        return self.volumes[lesion.images[name]]

    def mask(self, lesion: Lesion, name: str) -> Volume:
        return self.volumes[lesion.masks[name]]

    def volume_ml(self, lesion: Lesion) -> float | None:
        return self.mask(lesion, self.cohort.benchmark.image_names[0]).facts["volume_ml"] if lesion.masks else None

    def alignment(self, lesion: Lesion, name: str) -> Task:
        benchmark = self.cohort.benchmark
        inputs = {"image": self.image(lesion, name).file, "mask": self.mask(lesion, name).file}
        if name in benchmark.registered:
            inputs["reference"] = self.image(lesion, str(benchmark.drawn_on)).file
        return self.bench.task("align", {}, inputs)


def stage(cohort: Cohort, bench: Workbench) -> tuple[Staged, list[str]]:
    """All files are read, whichever entries run: the patient set must not depend on them."""
    users: dict[Source, Lesion] = {}
    for lesion in sorted(cohort.lesions, key=lambda lesion: lesion.row):
        for own in (lesion.images, lesion.masks):
            for source in own.values():
                users.setdefault(source, lesion)
    paths = list(dict.fromkeys(source.path for source in users))
    with ThreadPoolExecutor(bench.scheduler.capacity.jobs) as pool:
        inputs = dict(zip(paths, pool.map(_input, paths), strict=True))
    faults = {source: found for source in users if isinstance(found := inputs[source.path], str)}
    files = {source: found for source in users if isinstance(found := inputs[source.path], Input)}
    # A DICOM mask is laid on its image's grid, so it waits for that image.
    waiting = {source for source in files if isinstance(source, MaskSource) and _may_be_dicom(source.path)}
    tasks = {source: _read_task(bench, source, files[source]) for source in files if source not in waiting}
    volumes = _read("Reading images", tasks, bench, faults)
    tasks = {
        source: _read_task(bench, source, files[source], grid=volumes[source.drawn_on].file)
        for source in files
        if isinstance(source, MaskSource) and source in waiting and source.drawn_on in volumes
    }
    staged = Staged(cohort, bench, volumes | _read("Reading DICOM masks", tasks, bench, faults))
    staged = replace(staged, missing_within_mm=_missing_near_lesions(staged))
    problems = [f"{cohort.where(users[source])}: {source}: {faults[source]}" for source in users if source in faults]
    return staged, [*problems, *_misplaced_masks(staged), *_repeated_scans(staged), *_uneven_phases(staged)]


def _may_be_dicom(path: Path) -> bool:
    return is_zip(path) or is_dicom_source(path)


def _input(path: Path) -> Input | str:
    """The file or folder, known by all of its content that is read, or why it cannot be had."""
    try:
        if is_dicom_source(path):
            identity = digest(sorted(map(file_digest, dicom_files(path))))
        else:
            identity = digest(list(map(file_digest, files_read(path))))
        return Input(path, identity, outside_store=True)
    except InputError as error:
        return str(error)
    except FileNotFoundError:
        hint = "; write the path from the table's folder onwards, without the drive" if is_from_windows(path) else ""
        return f"file not found{hint}"
    except (OSError, ValueError) as error:
        return f"cannot be read: {getattr(error, 'strerror', error)}"


def _read_task(bench: Workbench, source: Source, file: Input, **more: Input) -> Task:
    if isinstance(source, MaskSource):
        return bench.task("read", {"is_mask": True, "segment": source.segment}, {"source": file, **more})
    return bench.task("read", {"is_mask": False, "pick": asdict(source.pick)}, {"source": file})


def _read(
    title: str, tasks: Mapping[Source, Task], bench: Workbench, faults: dict[Source, str]
) -> dict[Source, Volume]:
    """Adds to `faults` what is wrong with the others."""
    bench.run_here(title, tasks.values())
    found = {key: task.take_problem() for key, task in {task.key: task for task in tasks.values()}.items()}
    faults |= {source: problem for source, task in tasks.items() if (problem := found[task.key])}
    return {source: Volume(task, task.result()) for source, task in tasks.items() if source not in faults}


def _missing_near_lesions(staged: Staged) -> dict[tuple[Lesion, str], float]:
    tasks = {}
    for lesion in staged.cohort.lesions:
        for name, source in lesion.masks.items():
            image, mask = staged.volumes.get(lesion.images[name]), staged.volumes.get(source)
            if image and mask and image.facts["missing_voxels"]:
                reach = NEAR_MM if lesion.images[name] == source.drawn_on else NEAR_BEFORE_REGISTRATION_MM
                inputs = {"missing": image.task.output("missing.mha"), "mask": mask.file}
                tasks[lesion, name] = staged.bench.task("missing", {"reach_mm": reach}, inputs)
    if tasks:
        staged.bench.run_here("Locating voxels without a value", tasks.values())
    return {pair: mm for pair, task in tasks.items() if (mm := task.result()["distance_mm"]) is not None}


def _misplaced_masks(staged: Staged) -> Iterator[str]:
    for lesion in staged.cohort.lesions:
        where = staged.cohort.where(lesion)
        for name, source in lesion.masks.items():
            scan = lesion.images[name]
            image, mask = staged.volumes.get(scan), staged.volumes.get(source)
            if not (image and mask):
                continue
            spaces = {volume.facts["frame_of_reference"] for volume in (image, mask)} - {None}
            if scan == source.drawn_on and len(spaces) > 1:
                yield (
                    f"{where}: the mask {source} was not drawn on {scan}: their DICOM frames of reference differ; "
                    "check the row, and `reference`"
                )
            elif scan == source.drawn_on and has_lost_its_origin(mask.facts, image.facts):
                yield (
                    f"{where}: the mask {source} has the size of {scan} but no position of its own (its origin "
                    "is 0); save it again with the image's geometry"
                )
            elif (outside := _share_outside(mask, image)) > MAX_SHARE_OUTSIDE:
                yield (
                    f"{where}: {outside:.0%} of the mask {source} lies outside the image "
                    f"{scan}; check that they belong together, or give {name} its own mask"
                )


def has_lost_its_origin(mask: Mapping[str, Any], image: Mapping[str, Any]) -> bool:
    """As when a script saves a bare array, or copies only the spacing. Both are given by their facts."""
    same_size = sorted(mask["stored_size"]) == sorted(image["stored_size"])
    on_its_grid = affines.same_grid(mask["affine"], image["affine"], image["size"])
    return same_size and affines.is_at_origin(mask["stored_affine"]) and not on_its_grid


def _share_outside(mask: Volume, image: Volume) -> float:
    indices = affines.apply(np.linalg.inv(image.facts["affine"]), mask.facts["points"])
    return float((~affines.is_inside(indices, image.facts["size"])).mean())


def _repeated_scans(staged: Staged) -> Iterator[str]:
    """By voxel values, so a renamed or converted copy is found too."""
    scans: dict[str, Lesion] = {}
    outlines: dict[tuple[str, str, str], Lesion] = {}
    for lesion in sorted(staged.cohort.lesions, key=lambda lesion: lesion.row):
        where = staged.cohort.where(lesion)
        for name, path in lesion.images.items():
            if not (image := staged.volumes.get(path)):
                continue
            if (twin := scans.setdefault(image.content, lesion)).patient != lesion.patient:
                yield (
                    f"{where}: the same scan is under two patients, {lesion.patient!r} and {twin.patient!r} "
                    f"(row {twin.row}): {path}"
                )
            elif name in lesion.masks and (mask := staged.volumes.get(lesion.masks[name])):
                outline = (image.content, mask.content, repr(np.round(mask.facts["affine"], 1) + 0.0))
                if (twin := outlines.setdefault(outline, lesion)) is not lesion:
                    yield f"{where}: duplicate of row {twin.row}: the same mask on the same scan"


def _uneven_phases(staged: Staged) -> Iterator[str]:
    """Where an export lacks a phase, the same number means another one."""
    for name, columns in staged.cohort.benchmark.images.items():
        if columns.phase and columns.phase.value:
            read = (lesion for lesion in staged.cohort.lesions if lesion.images[name] in staged.volumes)
            counts = {lesion: staged.image(lesion, name).facts["phases"] for lesion in read}
            usual = max(multimode(counts.values()), default=0)
            yield from (
                f"{staged.cohort.where(lesion)}: {name} is one of {number} phases, where most patients have {usual}; "
                'give each row its own with `phase = { column = "…" }`'
                for lesion, number in counts.items()
                if number != usual
            )
