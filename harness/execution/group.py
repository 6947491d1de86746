"""What the scheduler is given, and what it gives back."""

import math
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.execution.backend import Backend
from harness.execution.store import AnyTask

MAX_TASKS_PER_JOB = 64
"""Small tasks share a process to save its start-up, but not so many that an interruption costs much."""


@dataclass(frozen=True)
class Group:
    """Tasks that are of no use without each other: the first failure ends them all. Equal groups run once."""

    title: str
    """Groups with one title share a progress bar."""
    tasks: tuple[AnyTask, ...]
    backend: Backend = field(compare=False)
    time_limit_s: float
    """The time limit of each job."""
    tasks_per_job: int | None
    """None where the tasks may be shared among the jobs in any way."""
    gpu_memory_gb: float
    """The GPU memory that each job needs. It is 0 if the jobs use no GPU."""
    on_slurm: bool

    def batches(self, parallel_jobs: int | None = None) -> list[list[AnyTask]]:
        """Cuts the tasks into one batch for each job, and leaves out the batches that are wholly done.

        With `parallel_jobs`, the tasks that are not done are spread over that many jobs, unless the step fixes the
        size of a batch. Otherwise every run cuts the same batches, whichever tasks are done.

        The tasks are sorted by their keys, which are hashes: the order in which they were listed may encode the label.
        """
        tasks_by_key = {task.key: task for task in self.tasks}
        tasks = [tasks_by_key[key] for key in sorted(tasks_by_key)]
        batch_size = self.tasks_per_job or MAX_TASKS_PER_JOB
        if parallel_jobs and not self.tasks_per_job:
            tasks = [task for task in tasks if not task.done]
            batch_size = min(batch_size, math.ceil(len(tasks) / parallel_jobs))
        if not tasks:
            return []
        batch_count = math.ceil(len(tasks) / batch_size)
        batches = [tasks[first::batch_count] for first in range(batch_count)]
        return [batch for batch in batches if not all(task.done for task in batch)]


@dataclass(frozen=True)
class Failure:
    """Why a group failed, with the first task that its failed job left undone, and that job's log."""

    reason: str
    task: AnyTask
    log: Path


@dataclass(eq=False)
class GroupStatus:
    """How far a group has come. The queue that runs the group's jobs writes it, and the scheduler reads it."""

    group: Group
    unfinished_jobs: int = 0
    failure: Failure | None = None

    @property
    def has_ended(self) -> bool:
        return self.unfinished_jobs == 0 or self.failure is not None


Workflow = Generator[Sequence[Group], Mapping[Group, Failure], None]
"""Work in stages, of which each may depend on the results of those before it.

It yields the groups of one stage. When they have all ended, it is sent the failures among them:

    def train() -> Workflow:
        failures = yield [samples]
        if not failures:
            yield [fits]
"""
