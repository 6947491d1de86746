"""A submitted job's record in the store, by which a later run finds it in the queue."""

from collections.abc import Sequence
from pathlib import Path

from harness.execution import untrusted
from harness.execution.group import MAX_TASKS_A_JOB, Group
from harness.execution.job import Job
from harness.execution.store import Store, Task
from harness.files import digest, write_json


class Ticket:
    def __init__(self, store: Store, group: Group, share: Sequence[Task]) -> None:
        self.group = group
        self.job = Job(store, [task for task in share if not task.done])
        self._path = store.area("slurm") / f"{digest([task.key for task in share])}.json"
        self.failure = self._path.with_suffix(".failure")
        record: list[str] = untrusted.read_json(self._path) or ["", ""]
        self.id, self._array = record

    @classmethod
    def of(cls, store: Store, group: Group) -> list["Ticket"]:
        """Shares are cut from all the tasks, done or not, so that every run cuts them alike."""
        tasks = list({task.key: task for task in group.tasks}.values())
        size = 1 if group.job_a_task else MAX_TASKS_A_JOB
        shares = (tasks[start : start + size] for start in range(0, len(tasks), size))
        return [cls(store, group, share) for share in shares if not all(task.done for task in share)]

    @property
    def done(self) -> bool:
        return all(task.done for task in self.job.tasks)

    @property
    def array(self) -> Path:
        """submitit's folder for this job's array."""
        return self._path.parent / self._array

    def issue(self, job_id: str, array: Path) -> None:
        self.id, self._array = job_id, array.name
        write_json(self._path, [self.id, self._array])

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
        self.failure.unlink(missing_ok=True)
        if self.id:
            for path in self.array.glob(f"{self.id}_*"):  # The submission holds training labels.
                path.unlink(missing_ok=True)
        self.id = ""
