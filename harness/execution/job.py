"""One job's folder: `inputs/` holds all it may read, `outputs/` all it writes."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from harness.execution import untrusted
from harness.execution.step import File
from harness.execution.store import CONTENTS, RESULT, Receipt, Store, Task, stamp
from harness.files import digest, link_or_copy, write_file
from harness.privacy import as_quotation, relative_paths

MAX_REASON_CHARACTERS = 400
MALFORMED = "a job's output is incomplete or malformed; an entry must not write there itself"
MAX_LOG_BYTES = 1 << 24


@dataclass(frozen=True)
class Resources:
    threads: int
    time_limit_s: float
    gpu: str | None = None


class Job:
    def __init__(self, store: Store, tasks: Sequence[Task[Any, Any]]) -> None:
        self.store, self.tasks = store, [task for task in tasks if not task.done]
        self.key = digest([task.key for task in self.tasks])
        self.folder = store.area("work") / self.key
        self.inputs, self.outputs = self.folder / "inputs", self.folder / "outputs"
        self.log = store.area("logs") / f"{self.key}.txt"
        self._lock = FileLock(store.area("locks") / self.key)
        self._started = 0.0

    @property
    def undone(self) -> Task[Any, Any] | None:
        return next((task for task in self.tasks if not task.done), None)

    def claim(self) -> bool:
        """False while another run is doing this job. The lock dies with its process."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def lay_out(self, *, self_contained: bool) -> None:
        """Input files are numbered in order of use, so their names say nothing about a patient."""
        untrusted.make_plain(self.outputs)  # A killed run may have left anything.
        self._clear()
        self.inputs.mkdir(parents=True)
        self.outputs.mkdir(exist_ok=True)
        names: dict[File, str] = {}

        def provided(file: File) -> dict[str, str]:
            if not (name := names.get(file)):
                name = names[file] = f"{len(names)}-{file.path.name}"
                _provide(file, f"{self.inputs}/{name}", self_contained)
            return {"path": name}

        described = [(task.step.address, task.given.model_dump(context=provided)) for task in self.tasks]
        write_file(self.inputs / "job.json", json.dumps(described))
        self._started = time.monotonic()

    def progress(self) -> float:
        """Tasks done so far, with the share of the one under way."""
        done = untrusted.read_json(self.outputs / "progress.json")
        return min(max(done, 0.0), len(self.tasks)) if isinstance(done, int | float) else 0.0

    def redact(self, text: str) -> str:
        return relative_paths(text, self.inputs, self.outputs, self.store.root, *self.store.root.glob("code/*"))

    def collect(self, **provenance: str | None) -> str:
        """Moves finished tasks into the store, once the job has stopped. Returns the reason why any is missing."""
        noted = provenance | {"job_seconds": time.monotonic() - self._started, "log": self.log.name}
        self._redact_log()
        untrusted.make_plain(self.outputs)
        said = untrusted.read_json(self.outputs / "error.json")
        reason = as_quotation(str(said)) if said else "the job ended without a result"
        for index, task in enumerate(self.tasks):
            written = self.outputs / str(index)
            if any(not p.exists() or stamp(p) != was for file in task.users_files for p, was in file.stamps):
                reason = "it changed while it was being read; run again"
            elif not written.is_symlink() and (result := untrusted.read_json(written / RESULT)) is not None:
                try:
                    self._publish(task, written, Receipt(**result | noted))
                except (TypeError, ValueError):
                    reason = MALFORMED
        self._clear()
        if not (self.undone and self._has_checkpoint()):
            untrusted.remove(self.folder)
        return self.redact(reason)[:MAX_REASON_CHARACTERS]

    def _publish(self, task: Task[Any, Any], written: Path, receipt: Receipt) -> None:
        """Only plain files are taken, and only an output of the step's type: a job could have written anything."""
        with self.store.publishing(task.folder, receipt) as draft:
            for path in written.iterdir():
                if path.name != RESULT and not path.is_dir():
                    path.rename(draft / path.name)
            untrusted.make_plain(draft)  # Again, out of reach of a container that outlived its engine.
            is_refusal = receipt.problem and task.step.needs.checks_input
            if not (is_refusal or task.step.output_type(**receipt.output).is_complete(task.given, draft)):
                raise ValueError(MALFORMED)

    def _redact_log(self) -> None:
        """Keeps the end of a long one."""
        if self.log.exists():
            with self.log.open("rb") as file:
                file.seek(max(0, self.log.stat().st_size - MAX_LOG_BYTES))
                write_file(self.log, self.redact(file.read().decode(errors="surrogateescape")))

    def _has_checkpoint(self) -> bool:
        checkpoint = self.outputs / "checkpoint"
        return checkpoint.is_dir() and not checkpoint.is_symlink() and any(checkpoint.iterdir())

    def _clear(self) -> None:
        """Keeps only the checkpoint, from which an interrupted fit resumes."""
        untrusted.remove(self.inputs)
        for path in list(self.outputs.glob("*")):
            if path.name != "checkpoint" or not self._has_checkpoint():
                untrusted.remove(path)


def _provide(item: File, target: str, self_contained: bool) -> None:
    """A fold links a file for each patient, so `target` is text: making a `Path` costs as much as the link."""
    if item.outside_store and not self_contained:  # A link would lead nowhere in a container.
        Path(target).symlink_to(item.path.absolute())
    elif item.path.is_dir():
        shutil.copytree(item.path, target, copy_function=link_or_copy, ignore=shutil.ignore_patterns(CONTENTS))
    else:
        link_or_copy(item.path, target)
