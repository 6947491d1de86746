"""Reads and checks every file of a cohort, and plans the alignment of its images."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.cohort.model import Cohort, Lesion
from harness.execution.store import Input, Task
from harness.files import file_digest
from harness.pipeline.workbench import Workbench

# The share of a lesion that may lie outside an image: resampling frays the edge of one that touches it.
MAX_SHARE_OUTSIDE = 0.05

FileKey = tuple[str, Path]
"""`image` or `mask`, and the file."""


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
    volumes: Mapping[FileKey, Volume]

    def image(self, lesion: Lesion, name: str) -> Volume:
        return self.volumes["image", lesion.images[name]]

    def mask(self, lesion: Lesion, name: str) -> Volume:
        return self.volumes["mask", lesion.masks[name]]

    def volume_ml(self, lesion: Lesion) -> float | None:
        return self.mask(lesion, self.cohort.benchmark.image_names[0]).facts["volume_ml"] if lesion.masks else None

    def alignment(self, lesion: Lesion, name: str) -> Task:
        """An image with its own mask, like the reference, stays where it is."""
        benchmark = self.cohort.benchmark
        inputs = {"image": self.image(lesion, name).file, "mask": self.mask(lesion, name).file}
        if benchmark.drawn_on not in (None, name) and not benchmark.images[name].mask:
            inputs["reference"] = self.image(lesion, str(benchmark.drawn_on)).file
        return self.bench.task("align", {}, inputs)


def stage(cohort: Cohort, bench: Workbench) -> tuple[Staged, list[str]]:
    """All files are read, whichever entries run: the patient set must not depend on them."""
    users: dict[FileKey, Lesion] = {}
    for lesion in sorted(cohort.lesions, key=lambda lesion: lesion.row):
        for role, paths in (("image", lesion.images), ("mask", lesion.masks)):
            for path in paths.values():
                users.setdefault((role, path), lesion)
    with ThreadPoolExecutor(bench.scheduler.capacity.jobs) as pool:
        sources = dict(zip(users, pool.map(_source, (path for _, path in users)), strict=True))
    faults = {key: source for key, source in sources.items() if isinstance(source, str)}
    tasks = {
        key: _read_task(bench, key[0], source, cohort.benchmark.segment)
        for key, source in sources.items()
        if isinstance(source, Input)
    }
    bench.run_here("Reading images", tasks.values())
    found = {task.key: task.take_problem() for task in {task.key: task for task in tasks.values()}.values()}
    faults |= {key: str(found[task.key]) for key, task in tasks.items() if found[task.key]}
    staged = Staged(
        cohort, bench, {key: Volume(task, task.result()) for key, task in tasks.items() if key not in faults}
    )
    problems = [f"{cohort.where(users[key])}: {key[1]}: {faults[key]}" for key in users if key in faults]
    return staged, [*problems, *_masks_outside(staged), *_repeated_scans(staged)]


def _source(path: Path) -> Input | str:
    """The file, or why it cannot be had."""
    try:
        if path.is_dir():
            return "a folder, where an image file is expected"
        return Input(path, file_digest(path), outside_store=True)
    except FileNotFoundError:
        return "file not found"
    except (OSError, ValueError) as error:
        return f"cannot be read: {getattr(error, 'strerror', error)}"


def _read_task(bench: Workbench, role: str, source: Input, segment: int | None) -> Task:
    return bench.task(
        "read",
        {"is_mask": role == "mask", "segment": segment if role == "mask" else None},
        {"source": source},
    )


def _masks_outside(staged: Staged) -> Iterator[str]:
    for lesion in staged.cohort.lesions:
        for name, path in lesion.masks.items():
            image, mask = (
                staged.volumes.get(("image", lesion.images[name])),
                staged.volumes.get(("mask", path)),
            )
            if image and mask and (outside := _share_outside(mask, image)) > MAX_SHARE_OUTSIDE:
                yield (
                    f"{staged.cohort.where(lesion)}: {outside:.0%} of the mask {path} lies outside the image "
                    f"{lesion.images[name]}; check that they belong together, or give {name} its own mask"
                )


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
            if not (image := staged.volumes.get(("image", path))):
                continue
            if (twin := scans.setdefault(image.content, lesion)).patient != lesion.patient:
                yield (
                    f"{where}: the same scan is under two patients, {lesion.patient!r} and {twin.patient!r} "
                    f"(row {twin.row}): {path}"
                )
            elif name in lesion.masks and (mask := staged.volumes.get(("mask", lesion.masks[name]))):
                outline = (image.content, mask.content, repr(np.round(mask.facts["affine"], 1) + 0.0))
                if (twin := outlines.setdefault(outline, lesion)) is not lesion:
                    yield f"{where}: duplicate of row {twin.row}: the same mask on the same scan"
