"""Takes this machine's folders out of text that may be published with a run."""

import os
import sys
from pathlib import Path

from harness.execution.code import ROOT


def without_paths(text: str, *folders: Path) -> str:
    """Paths under `folders`, the project, Python or the user's home become relative."""
    known = dict.fromkeys((*folders, ROOT, Path(sys.prefix), Path(sys.base_prefix)), "") | {Path.home(): f"~{os.sep}"}
    for folder in sorted(known, key=lambda folder: -len(folder.parts)):
        if len(folder.parts) > 1:
            text = text.replace(f"{folder}{os.sep}", known[folder])
    return text
