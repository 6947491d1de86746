"""The cores and GPUs that this process may use."""

import os
import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

MEMORY_A_JOB = 4 << 30
MAX_DEFAULT_JOBS = 16


@dataclass(frozen=True)
class Capacity:
    jobs: int
    threads: int
    """For each job."""
    gpus: tuple[str, ...] = ()


def capacity(jobs: int | None = None) -> Capacity:
    cores = usable_cores()
    jobs = jobs or max(1, min(cores, round(psutil.virtual_memory().total / MEMORY_A_JOB), MAX_DEFAULT_JOBS))
    return Capacity(jobs, max(1, cores // jobs), visible_gpus())


def usable_cores() -> int:
    import joblib  # Its count honours affinity and a container's quota.

    return joblib.cpu_count()


def visible_gpus() -> tuple[str, ...]:
    """Values for CUDA_VISIBLE_DEVICES, one a GPU. Asks the driver, since torch is slow to import."""
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    if listed.returncode:
        return ()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(listed.stdout.split()))
    return tuple(gpu.strip() for gpu in allowed.split(",") if gpu.strip() not in ("", "-1", "NoDevFiles"))


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
