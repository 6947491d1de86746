"""What the scheduler is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.execution.backend import Backend
from harness.execution.store import Task

# Small tasks share a process to save its start-up, but not so many that an interruption costs much.
MAX_TASKS_A_JOB = 64
NO_RESULT = "the job ended without a result"


@dataclass(frozen=True, eq=False)
class Group:
    """Tasks that are of no use without each other: the first failure ends them all."""

    title: str
    """Groups with one title share a progress bar."""
    tasks: Sequence[Task]
    backend: Backend
    time_limit_s: float = 4 * 3600
    job_a_task: bool = False
    gpu: bool = False


@dataclass(frozen=True)
class Failure:
    reason: str
    task: Task
    log: Path
