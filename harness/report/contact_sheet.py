"""One page with every lesion's outline on every image, the suspicious lesions first."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

SIGNATURE = "<!doctype html><!-- mvi-zoo contact sheet -->"


@dataclass(frozen=True)
class Strip:
    """One lesion. It has no label: outlines are judged blind."""

    patient: str
    name: str
    row: int
    size: str
    pictures: Mapping[str, Path]
    doubts: Sequence[str]


def contact_sheet(name: str, strips: Sequence[Strip]) -> str:
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
    strips = sorted(strips, key=lambda strip: (-len(strip.doubts), strip.row))
    return SIGNATURE + template.render(name=name, strips=strips, encoded=lambda p: b64encode(p.read_bytes()).decode())
