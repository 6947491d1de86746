"""The kinds of task. Each module has `run(work) -> dict`, and is imported only by a worker.

A fault in the user's data comes back as the result's `problem`, so that all can be listed at once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Work:
    spec: Mapping[str, Any]
    files: Mapping[str, Path]
    out: Path
    checkpoint_dir: Path
    threads: int
    progress: Callable[[float], None]

    def series(self, prefix: str) -> list[Path]:
        """The files named `prefix/…`, in order."""
        return [path for name, path in self.files.items() if name.startswith(f"{prefix}/")]
