"""One job's folder: `inputs/` holds all it may read, `outputs/` all it writes."""

import json
import os
import shutil
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from harness.execution.store import RESULT, Input, Store, Task
from harness.files import digest, write_json, write_text

MAX_JSON_BYTES = 1 << 28


@dataclass(frozen=True)
class Resources:
    threads: int
    time_limit_s: float
    gpu: str | None = None


class Job:
    def __init__(self, store: Store, tasks: Sequence[Task]) -> None:
        self.store, self.tasks = store, tasks
        self.key = digest([task.key for task in tasks])
        self.folder = store.area("work") / self.key
        self.inputs, self.outputs = self.folder / "inputs", self.folder / "outputs"
        self.log = store.area("logs") / f"{self.key}.txt"
        self._lock = FileLock(store.area("locks") / self.key)

    def claim(self) -> bool:
        """False while another run is doing this job. The lock dies with its process."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def lay_out(self) -> None:
        """Input files are numbered in order of use, so their names say nothing about a patient."""
        self._clear()
        self.inputs.mkdir(parents=True)
        self.outputs.mkdir(exist_ok=True)
        names: dict[Input, str] = {}
        for item in (item for task in self.tasks for item in task.inputs.values()):
            if item not in names:
                names[item] = f"{len(names)}-{item.path.name}"
                _provide(item, self.inputs / names[item])
        described = [
            {
                "step": task.step,
                "spec": task.spec,
                "files": {n: names[item] for n, item in task.inputs.items()},
            }
            for task in self.tasks
        ]
        write_text(self.inputs / "job.json", json.dumps(described))

    def progress(self) -> float:
        """Tasks done so far, with the share of the one under way."""
        done = _read_untrusted_json(self.outputs / "progress.json")
        return min(max(done, 0.0), len(self.tasks)) if isinstance(done, int | float) else 0.0

    def error(self) -> str | None:
        message = _read_untrusted_json(self.outputs / "error.json")
        return message if isinstance(message, str) else None

    def collect(self, provenance: dict[str, Any]) -> None:
        """Moves finished tasks into the store, once the job has stopped. Only plain files are taken."""
        for index, task in enumerate(self.tasks):
            written = self.outputs / str(index)
            result = None if written.is_symlink() else _read_untrusted_json(written / RESULT)
            if not isinstance(result, dict):
                continue
            with self.store.publishing(task.folder) as draft:
                for path in written.iterdir():
                    if stat.S_ISREG(path.lstat().st_mode):
                        path.chmod(0o600)
                        path.rename(draft / path.name)
                write_json(draft / RESULT, result | provenance | {"log": self.log.name})
        self._clear()
        if all(task.done for task in self.tasks) or not self._has_checkpoint():
            shutil.rmtree(self.folder, ignore_errors=True)

    def _has_checkpoint(self) -> bool:
        checkpoint = self.outputs / "checkpoint"
        return checkpoint.is_dir() and not checkpoint.is_symlink() and any(checkpoint.iterdir())

    def _clear(self) -> None:
        """Keeps only the checkpoint, from which an interrupted fit resumes."""
        shutil.rmtree(self.inputs, ignore_errors=True)
        for path in self.outputs.glob("*"):
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            elif path.name != "checkpoint":
                shutil.rmtree(path)


def _provide(item: Input, target: Path) -> None:
    if item.outside_store:
        target.symlink_to(item.path.absolute())
    elif item.path.is_dir():
        shutil.copytree(item.path, target, copy_function=_link)
    else:
        _link(item.path, target)


def _link(source: Path | str, target: Path | str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some network and USB drives have no hard links.
        shutil.copyfile(source, target)


def _read_untrusted_json(path: Path) -> Any:
    """A job may have put a link, a pipe or anything else under the name."""
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return json.loads(file.read(MAX_JSON_BYTES)) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except (OSError, ValueError):
        return None
