"""A submitted job's record in the store, by which a later run finds it in the queue."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.execution import untrusted
from harness.execution.group import Group
from harness.execution.job import Job
from harness.execution.store import Store, Task
from harness.files import digest, json_text, write_file


class Submission:
    def __init__(self, store: Store, group: Group, share: Sequence[Task[Any, Any]]) -> None:
        self.group = group
        self.job = Job(store, share)
        self._path = store.area("slurm") / f"{digest([task.key for task in share])}.json"
        self.failure = self._path.with_suffix(".failure")
        record: list[str] = untrusted.read_json(self._path) or ["", ""]
        self.id, self._array = record

    @property
    def array(self) -> Path:
        """submitit's folder for this job's array."""
        return self._path.parent / self._array

    def issue(self, job_id: str, array: Path) -> None:
        self.id, self._array = job_id, array.name
        write_file(self._path, json_text([self.id, self._array]))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self.failure.unlink(missing_ok=True)
        if self.id:
            for path in self.array.glob(f"{self.id}_*"):  # The submission holds training labels.
                path.unlink(missing_ok=True)
        self.id = ""
