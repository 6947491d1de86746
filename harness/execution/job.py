"""One job's folder: `inputs/` holds all that it may read, and `outputs/` all that it writes."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from harness.execution import untrusted
from harness.execution.step import File
from harness.execution.store import CONTENTS, RESULT, AnyTask, Receipt, Store, size_and_mtime
from harness.files import digest, link_or_copy, write_file
from harness.privacy import as_quotation, relative_paths

MAX_REASON_CHARACTERS = 400
MAX_LOG_BYTES = 16 * 2**20
MALFORMED_OUTPUT = "a job's output is incomplete or malformed; an entry must not write there itself"
CHECKPOINT_FOLDER = "checkpoint"


@dataclass(frozen=True)
class Resources:
    """What one job may use."""

    threads: int
    time_limit_s: float
    gpu: str | None = None
    """The value for CUDA_VISIBLE_DEVICES."""


class Job:
    """Some tasks that one process does. It leaves out those that are already done.

    The order of use is: `claim`, `write_inputs`, a backend runs it, `collect`, `release`.
    """

    def __init__(self, store: Store, tasks: Sequence[AnyTask]) -> None:
        self.store = store
        self.tasks = [task for task in tasks if not task.done]
        self.key = digest([task.key for task in self.tasks])
        self.folder = store.area("work") / self.key
        self.inputs = self.folder / "inputs"
        self.outputs = self.folder / "outputs"
        self.log = store.area("logs") / f"{self.key}.txt"
        self._lock = FileLock(store.area("locks") / self.key)
        self._started_at = 0.0

    @property
    def first_undone_task(self) -> AnyTask | None:
        return next((task for task in self.tasks if not task.done), None)

    def claim(self) -> bool:
        """Takes the job's lock. Returns False while another run is doing this job. A process that ends frees it."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def write_inputs(self, *, self_contained: bool) -> None:
        """Fills `inputs/` with the list of tasks and the files that they read.

        The files are numbered in order of use, so their names say nothing about a patient. A `self_contained` folder
        has no symbolic links, which would lead nowhere in a container.
        """
        untrusted.make_plain(self.outputs)  # A killed run may have left links or pipes there.
        self._remove_all_but_checkpoint()
        self.inputs.mkdir(parents=True)
        self.outputs.mkdir(exist_ok=True)
        names: dict[File, str] = {}

        def add_to_inputs(file: File) -> dict[str, str]:
            name = names.get(file)
            if name is None:
                name = f"{len(names)}-{file.path.name}"
                names[file] = name
                _link_or_copy_input(file, f"{self.inputs}/{name}", self_contained)
            return {"path": name}

        # Serialising an input calls the context for each `File` in it.
        task_list = [(task.step.address, task.step_input.model_dump(context=add_to_inputs)) for task in self.tasks]
        write_file(self.inputs / "job.json", json.dumps(task_list))
        self._started_at = time.monotonic()

    def progress(self) -> float:
        """The number of tasks done so far. The one under way counts as a fraction."""
        tasks_done = untrusted.read_json(self.outputs / "progress.json")
        if not isinstance(tasks_done, int | float):
            return 0.0
        return min(max(tasks_done, 0.0), len(self.tasks))

    def redact(self, text: str) -> str:
        """Shortens the paths in a text, so that they do not show the user's folders."""
        code_folders = self.store.root.glob("code/*")
        return relative_paths(text, self.inputs, self.outputs, self.store.root, *code_folders)

    def collect(self, **provenance: str | None) -> str:
        """Moves the finished tasks into the store, once the job has stopped. Returns the reason why any is missing.

        `provenance` are the fields of a `Receipt` that say where the job ran.
        """
        job_fields = provenance | {"job_seconds": time.monotonic() - self._started_at, "log": self.log.name}
        self._redact_and_shorten_log()
        untrusted.make_plain(self.outputs)
        workers_error = untrusted.read_json(self.outputs / "error.json")
        reason = as_quotation(str(workers_error)) if workers_error else "the job ended without a result"
        for index, task in enumerate(self.tasks):
            if refusal := self._collect_task(task, self.outputs / str(index), job_fields):
                reason = refusal
        self._remove_all_but_checkpoint()
        can_resume = self.first_undone_task is not None and self._has_checkpoint()
        if not can_resume:
            untrusted.remove(self.folder)
        return self.redact(reason)[:MAX_REASON_CHARACTERS]

    def _collect_task(self, task: AnyTask, task_outputs: Path, job_fields: dict[str, object]) -> str | None:
        """Stores the task's result, if the job left one. Returns the reason where that result is refused."""
        if any(_has_changed(file) for file in task.users_files):
            return "it changed while it was being read; run again"
        if task_outputs.is_symlink():
            return None
        workers_fields = untrusted.read_json(task_outputs / RESULT)
        if workers_fields is None:
            return None
        try:
            self._publish(task, task_outputs, Receipt(**(workers_fields | job_fields)))
        except (TypeError, ValueError):
            return MALFORMED_OUTPUT
        return None

    def _publish(self, task: AnyTask, task_outputs: Path, receipt: Receipt) -> None:
        """Moves a task's files into the store.

        A job could have written anything, so only plain files are taken, and only an output of the step's type.
        """
        with self.store.publishing(task.folder, receipt) as draft:
            for path in task_outputs.iterdir():
                if path.name != RESULT and not path.is_dir():
                    path.rename(draft / path.name)
            # A container that outlived its engine may still write to `outputs/`, but it cannot reach the draft.
            untrusted.make_plain(draft)
            has_refused_input = receipt.problem and task.step.needs.checks_input
            if has_refused_input:
                return
            output = task.step.output_type(**receipt.output)
            if not output.is_complete(task.step_input, draft):
                raise ValueError(MALFORMED_OUTPUT)

    def _redact_and_shorten_log(self) -> None:
        """Removes the user's folders from the paths in the log. Of a long log, only the end is kept."""
        if not self.log.exists():
            return
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - MAX_LOG_BYTES))
            text = file.read().decode(errors="surrogateescape")
        write_file(self.log, self.redact(text))

    def _has_checkpoint(self) -> bool:
        checkpoint = self.outputs / CHECKPOINT_FOLDER
        return checkpoint.is_dir() and not checkpoint.is_symlink() and any(checkpoint.iterdir())

    def _remove_all_but_checkpoint(self) -> None:
        """Empties the job's folder, but keeps a checkpoint, from which an interrupted fit resumes."""
        untrusted.remove(self.inputs)
        for path in list(self.outputs.glob("*")):
            if path.name != CHECKPOINT_FOLDER or not self._has_checkpoint():
                untrusted.remove(path)


def _has_changed(users_file: File) -> bool:
    """Whether a user's file is no longer as it was when the task's key was made from it."""
    return any(not path.exists() or size_and_mtime(path) != earlier_stamp for path, earlier_stamp in users_file.stamps)


def _link_or_copy_input(file: File, target: str, self_contained: bool) -> None:
    """Puts a file or folder at `target`, as a link where possible and otherwise as a copy.

    `target` is text for speed: a fold links a file for each patient, and making a `Path` takes as long as the link.
    """
    if file.outside_store and not self_contained:
        Path(target).symlink_to(file.path.absolute())
    elif file.path.is_dir():
        shutil.copytree(file.path, target, copy_function=link_or_copy, ignore=shutil.ignore_patterns(CONTENTS))
    else:
        link_or_copy(file.path, target)
