"""What runs on a cluster's node: one job, from its inputs to the store."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.execution.backend import Backend
from harness.execution.gpus import DriverFailure, visible_gpus
from harness.execution.job import Job, Resources
from harness.execution.store import Store, Task
from harness.files import json_text, write_file

POLL_S = 0.1


@dataclass(frozen=True)
class NodeJob:
    store: Store
    tasks: Sequence[Task[Any, Any]]
    backend: Backend
    threads: int
    time_limit_s: float
    gpu: bool
    failure: Path
    """Where to leave the reason, if a task stays undone."""

    def __call__(self) -> None:
        # submitit ignores SIGTERM, which would keep a cancelled job and its container for another 30 s.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        job = Job(self.store, self.tasks)
        while not job.claim():
            time.sleep(1)
        if not job.undone:  # done by another run, meanwhile
            return
        try:
            gpus = ",".join(gpu.id for gpu in visible_gpus()) if self.gpu else ""
        except DriverFailure as failure:
            write_file(self.failure, json_text(f"on its Slurm node, {failure}"))
            return
        job.lay_out(self_contained=self.backend.image_id is not None)
        running = self.backend.start(job, Resources(self.threads, self.time_limit_s, gpus or None))
        try:
            while not (ended := running.poll()):
                time.sleep(POLL_S)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            running.stop()
            reason = job.collect(backend=self.backend.name, image=self.backend.image_id, slurm_job=_own_id())
        if job.undone:
            write_file(self.failure, json_text(job.redact(ended.cause or reason)))


def _own_id() -> str:
    array, index = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{index}" if array else os.environ["SLURM_JOB_ID"]
