"""The cores, memory and GPUs that this process may use."""

import platform
from functools import cache
from pathlib import Path

import psutil

from harness.execution.gpus import DriverFailure, Gpu, visible_gpus
from harness.execution.step import USUAL_MEMORY_GB

MAX_DEFAULT_JOBS = 16
"""The most jobs that run at a time, unless the user asks for more with --jobs."""
BYTES_IN_GIB = 2**30


class Capacity:
    """What this machine has, and how many jobs it can run at a time."""

    def __init__(self, jobs: int | None) -> None:
        """`jobs` is how many the user wants at a time."""
        self.jobs = jobs
        self.cores = usable_cores()
        self.gpus: tuple[Gpu, ...] = ()
        self.driver_failure: str | None = None
        try:
            self.gpus = visible_gpus()
        except DriverFailure as failure:  # It matters only once an entry asks for a GPU.
            self.driver_failure = str(failure)
        self.memory_gb = psutil.virtual_memory().total / BYTES_IN_GIB

    def jobs_and_threads(self, memory_gb: float = USUAL_MEMORY_GB) -> tuple[int, int]:
        """How many jobs of this size run at a time, and the threads of each."""
        jobs_that_fit_memory = round(self.memory_gb / memory_gb)
        default_jobs = max(1, min(self.cores, jobs_that_fit_memory, MAX_DEFAULT_JOBS))
        jobs = self.jobs or default_jobs
        threads = max(1, self.cores // jobs)
        return jobs, threads


def usable_cores() -> int:
    import joblib  # Its count respects the CPU affinity and a container's CPU quota.

    return joblib.cpu_count()


@cache
def processor_name() -> str:
    """The processor's model, such as "AMD EPYC". On Linux, only /proc/cpuinfo tells it."""
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    for line in lines:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
