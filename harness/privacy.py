"""The rules that keep one patient's text, and the user's disk, out of what may be published."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from harness.files import ROOT

LEAST_PATIENTS = 5
"""A text that so many patients share points to none of them."""
PATH = re.compile(r"""(?<![\w:/.])(?:~|\.{1,2}|[A-Za-z]:)?[/\\]+[^\s"'/\\][^"',;]*""")


def shared_texts(texts: Iterable[object]) -> list[str]:
    """Of one value for each patient, the texts that enough of them share, the most frequent first."""
    counts = Counter(text for text in texts if isinstance(text, str))
    return [text for text in sorted(counts, key=lambda text: (-counts[text], text)) if counts[text] >= LEAST_PATIENTS]


def relative_paths(text: str, *folders: Path) -> str:
    """For logs: paths under `folders`, the project, Python or the user's home lose their beginning."""
    known = dict.fromkeys((*folders, ROOT, Path(sys.prefix), Path(sys.base_prefix)), "") | {Path.home(): f"~{os.sep}"}
    for folder in sorted(known, key=lambda folder: -len(folder.parts)):
        if len(folder.parts) > 1:
            text = text.replace(f"{folder}{os.sep}", known[folder])
    return text


def without_paths(text: str) -> str:
    return PATH.sub("(a path)", text)
