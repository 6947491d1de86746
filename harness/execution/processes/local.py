"""Jobs on this machine: as processes or, for a debugger, inside the coordinator."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.execution.backend import (
    JobExit,
    JobProcess,
    exit_from_status,
    out_of_time,
    worker_command,
    worker_environment,
)
from harness.execution.gpus import gpu_advice
from harness.execution.job import Job, Resources
from harness.execution.processes import lifeline
from harness.execution.worker import run_tasks

# A shell script that starts the lifeline (see lifeline.py) in the background, where it waits on the pipe from the
# coordinator. The shell then replaces itself with the job's command.
WITH_LIFELINE = f'exec 3<&0 </dev/null; ({lifeline.script("$$")}) <&3 & exec "$@" 3<&-'
PRIVATE_UMASK = 0o077
"""What a job writes can be read only by its owner."""
EXCEPTION_LINE = re.compile(r"[\w.]+Error: ")


class Process:
    """A job that runs as a new process, and ends when the coordinator does."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], job: Job, resources: Resources) -> None:
        self.resources = resources
        self.deadline = time.monotonic() + resources.time_limit_s
        with job.log.open("wb") as log:
            self.process = subprocess.Popen(
                ["sh", "-c", WITH_LIFELINE, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=job.outputs,
                env=environment,
                start_new_session=True,
                umask=PRIVATE_UMASK,
            )

    def poll(self) -> JobExit | None:
        status = self.process.poll()
        if status is not None:
            return exit_from_status(status)
        return out_of_time(self.resources) if time.monotonic() > self.deadline else None

    def stop(self) -> None:
        lifeline.end_job(self.process.pid)
        self.process.communicate()


@dataclass(frozen=True)
class LocalBackend:
    """Runs each job as a new process on this machine."""

    code: Path
    """The cache's copy of the project, which the job imports."""
    name = "local"
    image_id = None

    def start(self, job: Job, resources: Resources) -> JobProcess:
        command = worker_command(sys.executable, str(job.inputs), str(job.outputs))
        return Process(command, self.environment(resources), job, resources)

    def environment(self, resources: Resources) -> dict[str, str]:
        return {**os.environ, **worker_environment(resources), "PYTHONPATH": python_path(self.code)}


class InProcessBackend:
    """Runs each job inside the coordinator, where a debugger can stop it. No limit applies."""

    name = "in-process"
    image_id = None

    def start(self, job: Job, resources: Resources) -> "_InProcess":
        return _InProcess(job, resources.threads)


@dataclass(frozen=True)
class _InProcess:
    """A job that runs when it is first polled, since Ctrl-C is held back while a job starts."""

    job: Job
    threads: int

    def poll(self) -> JobExit:
        run_tasks(self.job.inputs, self.job.outputs, self.threads)
        return JobExit()

    def stop(self) -> None:
        """Does nothing, since the job has already ended when `poll` returns."""


def python_path(code: Path) -> str:
    """A job's PYTHONPATH: the copy of the project, and then what the user has set."""
    if users_path := os.environ.get("PYTHONPATH"):
        return f"{code}{os.pathsep}{users_path}"
    return str(code)


def gpu_problem() -> str | None:
    """Why the installed torch cannot compute on the GPU, or None if it can. A listed GPU's driver may be too old."""
    probe = [sys.executable, "-P", "-c", "import torch; torch.zeros(1, device='cuda').add_(1).item()"]
    finished = subprocess.run(probe, capture_output=True, text=True, check=False)
    if finished.returncode == 0:
        return None
    errors = [line for line in finished.stderr.splitlines() if EXCEPTION_LINE.match(line)]
    reason = errors[0] if errors else "no reason given"
    return f"torch cannot use this machine's GPU ({reason}). {gpu_advice()}"
