"""One job on Slurm, with the record in the store by which a later run finds it in the queue."""

from collections.abc import Sequence
from pathlib import Path

from harness.execution import untrusted
from harness.execution.group import GroupStatus
from harness.execution.job import Job
from harness.execution.store import AnyTask, Store
from harness.files import digest, json_text, write_file


class Submission:
    """A job for one batch of a group's tasks. Its `job_id` is empty until this or an earlier run has submitted it."""

    def __init__(self, store: Store, status: GroupStatus, batch: Sequence[AnyTask]) -> None:
        self.status = status
        self.job = Job(store, batch)
        self._record = store.area("slurm") / f"{digest([task.key for task in batch])}.json"
        self.failure_file = self._record.with_suffix(".failure")
        job_id, array_name = untrusted.read_json(self._record) or ("", "")
        self.job_id: str = job_id
        self.array_folder: Path = self._record.parent / array_name
        """The folder in which submitit keeps the files of this job's array."""

    @property
    def title(self) -> str:
        return self.status.group.title

    def record(self, job_id: str, array_folder: Path) -> None:
        """Notes that the job has been submitted."""
        self.job_id = job_id
        self.array_folder = array_folder
        write_file(self._record, json_text([job_id, array_folder.name]))

    def discard(self) -> None:
        """Removes the record and submitit's files for this job, which hold training labels."""
        self._record.unlink(missing_ok=True)
        self.failure_file.unlink(missing_ok=True)
        if self.job_id:
            for path in self.array_folder.glob(f"{self.job_id}_*"):
                path.unlink(missing_ok=True)
        self.job_id = ""
