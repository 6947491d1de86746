"""What the scheduler asks of a way to run jobs."""

import signal
from dataclasses import dataclass
from typing import Protocol

from harness.execution.job import Job, Resources
from harness.wording import duration

THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
THREAD_VARIABLES += ["VECLIB_MAXIMUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "LOKY_MAX_CPU_COUNT"]
# glibc otherwise returns each step's arrays to the system, and a network spends a third of its time getting them back.
# Before version 2.35, it ignores a higher first threshold.
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
# From Ampere on, NVIDIA's libraries otherwise keep only 10 of single precision's 23 bits in a convolution.
NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}


@dataclass(frozen=True)
class Exit:
    cause: str | None = None
    """Why the job was cut off, where the backend knows better than the worker."""


class Running(Protocol):
    def poll(self) -> Exit | None:
        """None while the job runs. Enforces the time limit."""

    def stop(self) -> None:
        """Ends the job and all it started, and returns once they are gone."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def image_id(self) -> str | None:
        """None where jobs are not contained."""

    def start(self, job: Job, resources: Resources) -> Running: ...


def worker_command(python: str, inputs: str, outputs: str) -> list[str]:
    # -P: a user's folder called `zoo` or `harness` must not shadow the package.
    return [python, "-P", "-u", "-m", "harness.execution.worker", inputs, outputs]


def worker_environment(resources: Resources) -> dict[str, str]:
    threads = dict.fromkeys(THREAD_VARIABLES, str(resources.threads))
    own = {"PYTHONHASHSEED": "0", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": resources.gpu or ""}
    log_encoding = {"PYTHONIOENCODING": "utf-8:backslashreplace"}  # A job prints to its log, not to the terminal.
    return threads | REUSE_MEMORY | NO_TF32 | own | log_encoding


def out_of_time(resources: Resources) -> Exit:
    return Exit(f"stopped at its time limit of {duration(resources.time_limit_s)}; raise it with --time-limit")


def exit_of(status: int) -> Exit:
    """From a process's status, negative for a signal."""
    if status == -signal.SIGKILL:
        return Exit("killed (SIGKILL), most often for lack of memory; try fewer --jobs or --budget quick")
    if status < 0:
        return Exit(f"crashed with signal {-status} ({signal.strsignal(-status)})")
    return Exit()
