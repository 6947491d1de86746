"""The cores, memory and GPUs that this process may use."""

import platform
from functools import cache
from pathlib import Path

import psutil

from harness.execution.gpus import DriverFailure, Gpu, visible_gpus
from harness.execution.step import USUAL_MEMORY_GB

MAX_DEFAULT_JOBS = 16


class Capacity:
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
        self.memory_gb = psutil.virtual_memory().total / 2**30

    def share(self, memory_gb: float = USUAL_MEMORY_GB) -> tuple[int, int]:
        """How many jobs of this size run at a time, and the threads of each."""
        jobs = self.jobs or max(1, min(self.cores, round(self.memory_gb / memory_gb), MAX_DEFAULT_JOBS))
        return jobs, max(1, self.cores // jobs)


def usable_cores() -> int:
    import joblib  # Its count honours affinity and a container's quota.

    return joblib.cpu_count()


@cache
def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
