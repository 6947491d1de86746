"""The interface of a backend, which is a way to run jobs, and the helpers that all backends share."""

import signal
from dataclasses import dataclass
from typing import Protocol

from harness.execution.job import Job, Resources
from harness.wording import duration

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
"""These variables make glibc keep freed memory for reuse.

Without them it returns the arrays of each training step to the system, and a network spends a third of its time getting
that memory back. Before version 2.35, glibc ignores a higher value of the first threshold.
"""
NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}
"""This switches off TF32, with which NVIDIA's libraries keep only 10 of single precision's 23 bits in a convolution.

They use TF32 on cards of the Ampere generation and later.
"""


@dataclass(frozen=True)
class JobExit:
    """Says that a job has ended, whether it succeeded or not."""

    cause: str | None = None
    """Why the job was stopped from outside, as by a time limit. If it is set, it replaces the worker's own reason."""


class JobProcess(Protocol):
    """The process or container of a job that has started."""

    def poll(self) -> JobExit | None:
        """Returns None while the job runs. It also enforces the time limit."""

    def stop(self) -> None:
        """Ends the job and all that it started, and returns once they are gone."""


class Backend(Protocol):
    """A way to run a job: as a local process, or in a container."""

    @property
    def name(self) -> str: ...

    @property
    def image_id(self) -> str | None:
        """None where jobs do not run in containers."""

    def start(self, job: Job, resources: Resources) -> JobProcess: ...


def worker_command(python: str, inputs: str, outputs: str) -> list[str]:
    # -P: a user's folder called `zoo` or `harness` must not shadow the package.
    return [python, "-P", "-u", "-m", "harness.execution.worker", inputs, outputs]


def worker_environment(resources: Resources) -> dict[str, str]:
    """The environment variables that every job gets, whichever backend runs it."""
    return {
        **dict.fromkeys(THREAD_VARIABLES, str(resources.threads)),
        **REUSE_MEMORY,
        **NO_TF32,
        "PYTHONHASHSEED": "0",
        "HF_HUB_OFFLINE": "1",
        "CUDA_VISIBLE_DEVICES": resources.gpu or "",
        "PYTHONIOENCODING": "utf-8:backslashreplace",  # A job prints to its log, not to the terminal.
    }


def out_of_time(resources: Resources) -> JobExit:
    return JobExit(f"stopped at its time limit of {duration(resources.time_limit_s)}; raise it with --time-limit")


def exit_from_status(status: int) -> JobExit:
    """Explains a process's exit status, which is negative where a signal ended the process."""
    if status >= 0:
        return JobExit()
    signal_number = -status
    if signal_number == signal.SIGKILL:
        return JobExit("killed (SIGKILL), most often for lack of memory; try fewer --jobs or --budget quick")
    return JobExit(f"crashed with signal {signal_number} ({signal.strsignal(signal_number)})")
