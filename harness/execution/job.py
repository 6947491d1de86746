"""One job's folder: `inputs/` holds all it may read, `outputs/` all it writes."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from harness.execution import untrusted
from harness.execution.redact import without_paths
from harness.execution.store import RESULT, Input, Store, Task
from harness.files import digest, write_json, write_text

MAX_LOG_BYTES = 1 << 24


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

    def lay_out(self, *, self_contained: bool = False) -> None:
        """Input files are numbered in order of use, so their names say nothing about a patient."""
        untrusted.make_plain(self.outputs)  # A killed run may have left anything.
        self._clear()
        self.inputs.mkdir(parents=True)
        self.outputs.mkdir(exist_ok=True)
        names: dict[Input, str] = {}
        for item in (item for task in self.tasks for item in task.inputs.values()):
            if item not in names:
                names[item] = f"{len(names)}-{item.path.name}"
                _provide(item, self.inputs / names[item], self_contained)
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
        done = untrusted.read_json(self.outputs / "progress.json")
        return min(max(done, 0.0), len(self.tasks)) if isinstance(done, int | float) else 0.0

    def error(self) -> str | None:
        message = untrusted.read_json(self.outputs / "error.json")
        return message if isinstance(message, str) else None

    def redact(self, text: str) -> str:
        return without_paths(text, self.inputs, self.outputs, self.store.root)

    def collect(self, provenance: dict[str, Any]) -> None:
        """Moves finished tasks into the store, once the job has stopped. Only plain files are taken."""
        self._redact_log()
        untrusted.make_plain(self.outputs)
        for index, task in enumerate(self.tasks):
            written = self.outputs / str(index)
            result = None if written.is_symlink() else untrusted.read_json(written / RESULT)
            if not isinstance(result, dict):
                continue
            with self.store.publishing(task.folder) as draft:
                for path in written.iterdir():
                    if path.name != RESULT and not path.is_dir():
                        path.rename(draft / path.name)
                untrusted.make_plain(draft)  # Again, out of reach of a container that outlived its engine.
                write_json(draft / RESULT, result | provenance | {"log": self.log.name})
        self._clear()
        if all(task.done for task in self.tasks) or not self._has_checkpoint():
            untrusted.remove(self.folder)

    def _redact_log(self) -> None:
        """Keeps the end of a long one."""
        if self.log.exists():
            with self.log.open("rb") as file:
                file.seek(max(0, self.log.stat().st_size - MAX_LOG_BYTES))
                write_text(self.log, self.redact(file.read().decode(errors="surrogateescape")))

    def _has_checkpoint(self) -> bool:
        checkpoint = self.outputs / "checkpoint"
        return checkpoint.is_dir() and not checkpoint.is_symlink() and any(checkpoint.iterdir())

    def _clear(self) -> None:
        """Keeps only the checkpoint, from which an interrupted fit resumes."""
        untrusted.remove(self.inputs)
        for path in list(self.outputs.glob("*")):
            if path.name != "checkpoint" or not self._has_checkpoint():
                untrusted.remove(path)


def _provide(item: Input, target: Path, self_contained: bool) -> None:
    if item.outside_store and not self_contained:  # A link would lead nowhere in a container.
        target.symlink_to(item.path.absolute())
    elif item.path.is_dir():
        shutil.copytree(item.path, target, copy_function=_link)
    else:
        _link(item.path, target)


def _link(source: Path | str, target: Path | str) -> None:
    try:
        os.link(os.path.realpath(source), target)
    except OSError:  # Some network and USB drives have no hard links.
        shutil.copyfile(source, target)
