"""Printing on a terminal that lacks some characters, such as a Latin-1 one or a pipe on Windows."""

import codecs
import io
import sys

ERROR_HANDLER = "mvi-zoo-plain-signs"
PLAIN_SIGNS = str.maketrans(
    {"–": "-", "−": "-", "—": "-", "×": "x", "Δ": "d", "†": "+", "±": "+/-", "≥": ">=", "≤": "<="}
)
"""ASCII replacements for the signs in our tables, where an escape such as `0.61\\u20130.80` would spoil a number."""


def print_in_any_encoding() -> None:
    """Sets stdout and stderr to print a plain sign or an escape for a character that they lack, and not to fail."""
    codecs.register_error(ERROR_HANDLER, _replace_missing_characters)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=ERROR_HANDLER)


def _replace_missing_characters(error: UnicodeError) -> tuple[str, int]:
    """An error handler for `codecs`: gives the text to print, and the position at which encoding goes on."""
    assert isinstance(error, UnicodeEncodeError)
    missing_characters = error.object[error.start : error.end]
    with_plain_signs = missing_characters.translate(PLAIN_SIGNS)
    return with_plain_signs.encode("ascii", "backslashreplace").decode(), error.end
