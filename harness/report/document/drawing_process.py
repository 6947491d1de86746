"""Draws figures in a Python process of their own.

Matplotlib keeps its settings in one table for the whole process, and reads them while it builds, lays out and saves
a figure. Some, such as `svg.fonttype`, cannot be set on a figure at all. Drawing in the caller's process would
therefore change the figures of a notebook or of another thread, even under a lock.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from harness.events import warn

_Drawing = TypeVar("_Drawing")
_MISSING_LETTER_WARNING = "Glyph"
"""The first word of matplotlib's warning about a letter that is missing from the fonts."""


class DrawingProcessDied(Exception):
    """The drawing process ended without a reply, as when the system kills it for lack of memory."""


def in_drawing_process(draw: Callable[..., _Drawing], *arguments: Any) -> _Drawing:
    """Calls `draw(*arguments)` in a new process, and returns its result or raises its error.

    The function, its arguments and its result are pickled, so `draw` cannot be a lambda or a local function. It may
    change matplotlib's settings as it likes. Its Python warnings are passed on, but its events are not.
    """
    request = pickle.dumps((draw, arguments))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with tempfile.TemporaryDirectory() as folder:
        reply_path = Path(folder, "reply.pickle")
        command = [sys.executable, "-P", "-m", __name__, str(reply_path)]
        process = subprocess.run(command, input=request, capture_output=True, env=environment, check=False)
        if process.returncode != 0:
            died = DrawingProcessDied(f"the process that draws ended with status {process.returncode}")
            died.add_note(process.stderr.decode(errors="replace"))
            raise died
        reply = pickle.loads(reply_path.read_bytes())
    if isinstance(reply, Exception):
        raise reply
    drawing, warning_texts = reply
    _pass_on(warning_texts)
    return drawing


def _pass_on(warning_texts: set[str]) -> None:
    """Repeats the drawing process's warnings in this process. Those about missing letters become one message."""
    missing_letters = {text for text in warning_texts if text.startswith(_MISSING_LETTER_WARNING)}
    if missing_letters:
        warn("The PNG figures lack some letters; the page and the SVGs do not. See docs/report.md on fonts.")
    for text in sorted(warning_texts - missing_letters):
        warnings.warn(text, stacklevel=1)


def _answer_request() -> tuple[Any, set[str]] | Exception:
    """Runs in the drawing process. Gives the result with the texts of its warnings, or else the error."""
    try:
        draw, arguments = pickle.load(sys.stdin.buffer)
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _MISSING_LETTER_WARNING)
            drawing = draw(*arguments)
    except Exception as error:
        error.add_note(f"In the drawing process:\n{traceback.format_exc()}")  # Pickling loses the traceback.
        return error
    return drawing, {str(warning.message) for warning in caught}


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(_answer_request()))
