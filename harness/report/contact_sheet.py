"""One page with every lesion's outline on every image, the suspicious lesions first."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

SIGNATURE = "<!doctype html><!-- mvi-zoo contact sheet -->"
"""The page begins with this text, so that an earlier contact sheet can be distinguished from a user's own file."""


@dataclass(frozen=True)
class LesionStrip:
    """One lesion's row of pictures. It omits the outcome, so that outlines are judged without knowing it."""

    patient: str
    name: str
    """The lesion's name, which may be empty."""
    row: int
    """The lesion's row of the table."""
    size: str
    pictures: Mapping[str, Path]
    """By the image's name, a JPEG file with the outline on it."""
    doubts: Sequence[str]


def contact_sheet(name: str, strips: Sequence[LesionStrip]) -> str:
    """The HTML page for the benchmark of this `name`. The pictures are inside it."""
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    most_doubts_first = sorted(strips, key=lambda strip: (-len(strip.doubts), strip.row))
    return SIGNATURE + template.render(name=name, strips=most_doubts_first, as_base64=_as_base64)


def _as_base64(picture: Path) -> str:
    return b64encode(picture.read_bytes()).decode()
