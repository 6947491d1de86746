"""One page with every lesion's outline on every image, the suspicious lesions first."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

from harness.cohort.model import Lesion
from harness.errors import InputError
from harness.execution.store import Task
from harness.pipeline.outline_doubts import align
from harness.pipeline.staging import Staged

SIGNATURE = "<!doctype html><!-- mvi-zoo contact sheet -->"


@dataclass(frozen=True)
class Strip:
    lesion: Lesion
    size: str
    pictures: Mapping[str, Task]
    doubts: list[str]


def check_replaceable(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) != SIGNATURE.encode():
                raise InputError(f"{path} exists and is not a contact sheet; choose another --out")


def draw_strips(staged: Staged) -> list[Strip]:
    """For the lesions whose files could all be read."""
    bench, names = staged.bench, staged.cohort.benchmark.image_names
    aligned = align(staged, staged.cohort.lesions)
    pictures = {
        (lesion, name): bench.task(
            "outline",
            {"is_ct": name.startswith("ct")},
            {
                "image": staged.image(lesion, name).file,
                "mask": task.output("mask.npz"),
                "grid": task.output("grid.json"),
            },
        )
        for (lesion, name), task in aligned.items()
    }
    bench.run_here("Drawing outlines", pictures.values())
    doubts: dict[int | None, list[str]] = {}
    for doubt in staged.cohort.doubts:
        doubts.setdefault(doubt.row, []).append(doubt.message.removeprefix(f"{staged.cohort.table}, "))
    strips = []
    for lesion in dict.fromkeys(lesion for lesion, _ in aligned):
        facts = staged.mask(lesion, names[0]).facts
        size = f"{facts['diameter_mm']:.0f} mm, {facts['volume_ml']:.1f} ml"
        own = [message.removeprefix(f"row {lesion.row}: ") for message in doubts.get(lesion.row, ())]
        strips.append(Strip(lesion, size, {name: pictures[lesion, name] for name in names}, own))
    return sorted(strips, key=lambda strip: (-len(strip.doubts), strip.lesion.row))


def write_sheet(path: Path, name: str, strips: list[Strip]) -> None:
    """Streamed, so that only one picture is in memory. It shows no label: outlines are judged blind."""
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(SIGNATURE)
        file.writelines(template.generate(name=name, strips=strips, encoded=_encoded))


def _encoded(picture: Task) -> str:
    return base64.b64encode((picture.folder / "outline.jpg").read_bytes()).decode()
