"""Fills the Jinja templates in the folder `templates`.

A `.jinja` file holds prose, with one macro for each passage. As in Markdown, a blank line ends a paragraph, and any
other line break becomes a space. Jinja drops the line break after a `{% tag %}`, so no line of text may end in a tag.

Values are only ever inserted, and never read as a template. Prose is plain text, which the HTML page escapes.
"""

import re
from typing import Any

import jinja2

from harness.wording import count

_BLANK_LINE = re.compile(r"\n *\n")


def _on_one_line(text: str) -> str:
    """Replaces each line break, and the indentation around it, by one space."""
    lines = [line.strip(" ") for line in text.split("\n")]
    return " ".join(line for line in lines if line)


def _without_line_breaks(value: Any) -> str:
    """Puts an inserted value on one line, so that a user's text cannot end a paragraph."""
    text = str(value)
    return _on_one_line(text) if "\n" in text else text


_LOADER = jinja2.PackageLoader("harness.report.document")
_HTML = jinja2.Environment(loader=_LOADER, undefined=jinja2.StrictUndefined, trim_blocks=True, autoescape=True)
_PROSE = jinja2.Environment(
    loader=_LOADER,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=_without_line_breaks,
)
_PROSE.globals["count"] = count
_PROSE.filters["formatted"] = format
_PROSE.filters["listed"] = ", ".join


def render_html(file_name: str, **values: Any) -> str:
    """Fills an HTML template, and escapes the values."""
    return _HTML.get_template(file_name).render(values)


class Prose:
    """The passages of one template. Each is named after its macro, and takes that macro's parameters."""

    def __init__(self, file_name: str) -> None:
        self._macros = _PROSE.get_template(file_name).module

    def paragraphs(self, passage: str, **values: Any) -> list[str]:
        """Gives the paragraphs of a passage. There are none where its conditions leave it empty."""
        macro = getattr(self._macros, passage)
        paragraphs = [_on_one_line(lines) for lines in _BLANK_LINE.split(macro(**values))]
        return [paragraph for paragraph in paragraphs if paragraph]

    def text(self, passage: str, **values: Any) -> str:
        """Gives a passage as one paragraph."""
        return " ".join(self.paragraphs(passage, **values))
