"""Reads and checks every file of a cohort, and plans the alignment of its images."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.cohort.model import Cohort, ImageSource, Lesion, MaskSource
from harness.cohort.paths import is_from_windows
from harness.errors import InputError
from harness.execution.store import Input, Task
from harness.files import digest, file_digest
from harness.imaging.sources import MAX_SHARE_OUTSIDE, dicom_files, is_dicom_source
from harness.pipeline.workbench import Workbench

Source = ImageSource | MaskSource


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
    waiting = {source for source in files if isinstance(source, MaskSource) and is_dicom_source(source.path)}
    tasks = {source: _read_task(bench, source, files[source]) for source in files if source not in waiting}
    volumes = _read("Reading images", tasks, bench, faults)
    tasks = {
        source: _read_task(bench, source, files[source], grid=volumes[source.drawn_on].file)
        for source in files
        if isinstance(source, MaskSource) and source in waiting and source.drawn_on in volumes
    }
    staged = Staged(cohort, bench, volumes | _read("Reading DICOM masks", tasks, bench, faults))
    problems = [f"{cohort.where(users[source])}: {source}: {faults[source]}" for source in users if source in faults]
    return staged, [*problems, *_misplaced_masks(staged), *_repeated_scans(staged)]


def _input(path: Path) -> Input | str:
    """The file or folder, known by all of its content that is read, or why it cannot be had."""
    try:
        if not path.is_dir():
            return Input(path, file_digest(path), outside_store=True)
        return Input(path, digest(sorted(map(file_digest, dicom_files(path)))), outside_store=True)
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
            elif scan == source.drawn_on and _has_lost_its_place(mask, image):
                yield (
                    f"{where}: the mask {source} has the size of {scan} but no position of its own (1 mm voxels at "
                    "the origin); save it again with the image's geometry"
                )
            elif (outside := _share_outside(mask, image)) > MAX_SHARE_OUTSIDE:
                yield (
                    f"{where}: {outside:.0%} of the mask {source} lies outside the image "
                    f"{scan}; check that they belong together, or give {name} its own mask"
                )


def _has_lost_its_place(mask: Volume, image: Volume) -> bool:
    """As when a script saves a bare array. Turning it to LPS may have moved the origin to another corner."""
    affine, size = np.array(mask.facts["affine"]), np.array(mask.facts["size"])
    is_bare = np.allclose(affine[:3, :3], np.eye(3)) and ((affine[:3, 3] == 0) | (affine[:3, 3] == 1 - size)).all()
    same_size = sorted(size) == sorted(image.facts["size"])
    return bool(is_bare and same_size and not np.allclose(affine, image.facts["affine"], atol=0.01))


def _share_outside(mask: Volume, image: Volume) -> float:
    to_index = np.linalg.inv(image.facts["affine"])
    indices = np.array(mask.facts["points"]) @ to_index[:3, :3].T + to_index[:3, 3]
    return float(((indices < -0.501) | (indices > np.array(image.facts["size"]) - 0.499)).any(axis=1).mean())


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
