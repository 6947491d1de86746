"""Marks a backend's jobs for the cluster."""

from dataclasses import dataclass
from pathlib import Path

from harness.execution.backend import Backend, Running
from harness.execution.job import Job, Resources
from harness.execution.options import RunOptions


@dataclass(frozen=True)
class OnSlurm:
    """The scheduler submits these jobs, and `start` is called on a node."""

    inner: Backend
    options: RunOptions
    code: Path
    """The copy of the project that a node runs."""

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def image_id(self) -> str | None:
        return self.inner.image_id

    def start(self, job: Job, resources: Resources) -> Running:
        return self.inner.start(job, resources)
