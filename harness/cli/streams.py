"""Printing on a terminal that lacks some characters, such as a Latin-1 one or a pipe on Windows."""

import codecs
import io
import sys

HANDLER = "mvi-zoo-plain-signs"
PLAIN_SIGNS = str.maketrans(
    {"–": "-", "−": "-", "—": "-", "×": "x", "Δ": "d", "†": "+", "±": "+/-", "≥": ">=", "≤": "<="}
)
"""For the signs in our tables, where an escape such as `0.61\\u20130.80` would spoil a number."""


def print_in_any_encoding() -> None:
    """A character that the terminal lacks becomes a plain sign or an escape, and never an error."""
    codecs.register_error(HANDLER, _plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=HANDLER)


def _plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return lacking.translate(PLAIN_SIGNS).encode("ascii", "backslashreplace").decode(), error.end
