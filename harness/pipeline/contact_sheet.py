"""One page with every lesion's outline on every image, the suspicious lesions first."""

import base64
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

from harness.cohort.model import Lesion
from harness.errors import InputError
from harness.execution.store import Task
from harness.pipeline.staging import Staged

SIGNATURE = "<!doctype html><!-- mvi-zoo contact sheet -->"
USUAL_DIAMETER_MM = (5.0, 250.0)
LARGE_SHIFT_MM, LARGE_ROTATION_DEGREES = 10.0, 5.0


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
    lesions = [
        lesion
        for lesion in staged.cohort.lesions
        if lesion.masks and all(s in staged.volumes for own in (lesion.images, lesion.masks) for s in own.values())
    ]
    aligned = {(lesion, name): staged.alignment(lesion, name) for lesion in lesions for name in names}
    bench.run_here("Aligning images and masks", aligned.values())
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
    strips = []
    for lesion in lesions:
        facts = staged.mask(lesion, names[0]).facts
        doubts: dict[str, list[str]] = {}
        for name in names:
            for doubt in (*_doubts(staged, lesion, name), *pictures[lesion, name].result()["doubts"]):
                doubts.setdefault(doubt, []).append(name)
        size = f"{facts['diameter_mm']:.0f} mm, {facts['volume_ml']:.1f} ml"
        listed = [f"{doubt} ({', '.join(where)})" for doubt, where in doubts.items()]
        strips.append(Strip(lesion, size, {name: pictures[lesion, name] for name in names}, listed))
    return sorted(strips, key=lambda strip: (-len(strip.doubts), strip.lesion.row))


def _doubts(staged: Staged, lesion: Lesion, name: str) -> Iterator[str]:
    image, mask = staged.image(lesion, name), staged.mask(lesion, name)
    if not USUAL_DIAMETER_MM[0] <= mask.facts["diameter_mm"] <= USUAL_DIAMETER_MM[1]:
        yield f"an unusual diameter of {mask.facts['diameter_mm']:.0f} mm"
    if any(staged.image(lesion, other).content == image.content for other in lesion.images if other != name):
        yield "the same scan stands for several images"
    drawn, own = set(mask.facts["series"]), set(image.facts["series"])
    if lesion.masks[name].drawn_on == lesion.images[name] and drawn and own and not drawn & own:
        yield "the mask was drawn on another DICOM series"
    moved = staged.alignment(lesion, name).result()["registration"]
    if moved and moved["gave_up"]:
        yield "registration gave up, so the outline lies where the headers put it"
    if moved and (moved["shift_mm"] > LARGE_SHIFT_MM or moved["rotation_degrees"] > LARGE_ROTATION_DEGREES):
        yield f"registration moved the image by {moved['shift_mm']:.0f} mm and {moved['rotation_degrees']:.0f}°"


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
