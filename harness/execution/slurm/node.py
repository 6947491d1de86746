"""What runs on a cluster's node: one job, from its inputs to the store."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from harness.execution.backend import Backend, JobExit, JobProcess
from harness.execution.containers.init import SIGNAL_STATUS_OFFSET
from harness.execution.gpus import DriverFailure, visible_gpus
from harness.execution.job import Job, Resources
from harness.execution.store import AnyTask, Store
from harness.files import json_text, write_file

POLL_EVERY_S = 0.1
TRY_LOCK_EVERY_S = 1


@dataclass(frozen=True)
class NodeJob:
    """A job as it is sent to a node, where submitit calls it."""

    store: Store
    tasks: Sequence[AnyTask]
    backend: Backend
    threads: int
    time_limit_s: float
    uses_gpu: bool
    failure_file: Path
    """Where to leave the reason, if a task stays undone."""

    def __call__(self) -> None:
        """Waits for the job's lock, and then runs the tasks that are still undone."""
        # submitit ignores SIGTERM, which would keep a cancelled job and its container for another 30 s.
        signal.signal(signal.SIGTERM, _exit_on_signal)
        job = Job(self.store, self.tasks)
        while not job.claim():
            time.sleep(TRY_LOCK_EVERY_S)
        if not job.first_undone_task:  # Another run has done it meanwhile.
            return
        try:
            gpus = visible_gpus() if self.uses_gpu else ()
        except DriverFailure as failure:
            write_file(self.failure_file, json_text(f"on its Slurm node, {failure}"))
            return
        gpu_ids = ",".join(gpu.id for gpu in gpus)
        self._run(job, Resources(self.threads, self.time_limit_s, gpu_ids or None))

    def _run(self, job: Job, resources: Resources) -> None:
        """Runs the job's process and stores what it finished. If a task stays undone, it writes `failure_file`."""
        runs_in_container = self.backend.image_id is not None
        job.write_inputs(self_contained=runs_in_container)
        process = self.backend.start(job, resources)
        try:
            job_exit = _wait_for_exit(process)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            process.stop()
            reason = job.collect(backend=self.backend.name, image=self.backend.image_id, slurm_job=_slurm_job_id())
        if job.first_undone_task:
            write_file(self.failure_file, json_text(job.redact(job_exit.cause or reason)))


def _exit_on_signal(signal_number: int, _frame: object) -> NoReturn:
    sys.exit(SIGNAL_STATUS_OFFSET + signal_number)


def _wait_for_exit(process: JobProcess) -> JobExit:
    while True:
        if job_exit := process.poll():
            return job_exit
        time.sleep(POLL_EVERY_S)


def _slurm_job_id() -> str:
    """The id of the job that this process belongs to, as squeue shows it."""
    if array_id := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array_id}_{os.environ.get('SLURM_ARRAY_TASK_ID')}"
    return os.environ["SLURM_JOB_ID"]
