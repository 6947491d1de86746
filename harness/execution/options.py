"""The user's choices about where jobs run."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.errors import InputError

BACKENDS = ("auto", "local", "docker", "apptainer")
SLURM_COMMANDS = ("sbatch", "squeue", "scancel", "srun")
PARTITION_NAMES = re.compile(r"[\w.,-]+")
"""One name, or several with commas between them."""
UNUSABLE_IN_A_SLURM_PATH = re.compile(r"[%\\\n]")
"""These characters are not allowed in the cache's path, since Slurm reads the path of a log as a pattern."""


@dataclass(frozen=True)
class RunOptions:
    """Where a command's jobs run, and what each of them gets. The fields are named as on the command line."""

    backend: str = "auto"
    jobs: int | None = None
    """How many jobs run at a time. By default, as many as the cores and the memory allow."""
    memory: float | None = None
    """The memory limit in GB of each container or Slurm job."""
    slurm: bool = False
    partition: str | None = None
    cpu_partition: str | None = None
    """The partition for the Slurm jobs without a GPU. It is used only together with `gpus`."""
    gpus: int = 0
    """The number of GPUs for each Slurm job of an entry that can use a GPU."""
    cpus: int = 1
    """The number of cores for each Slurm job."""
    time_limit: float | None = None
    """The time limit in minutes for one job of an entry."""
    in_process: bool = False
    """For a debugger: jobs run inside the coordinator, and no limit applies."""

    def partition_for(self, *, gpu: bool) -> str | None:
        """The Slurm partition of a job.

        If other jobs use GPUs, a job without one goes to `cpu_partition`. It would block a GPU node, and many clusters
        refuse it there.
        """
        if self.gpus and not gpu:
            return self.cpu_partition
        return self.partition

    def check(self, cache: Path) -> None:
        """Raises InputError with every option that is mistyped or cannot be used here."""
        problems = self._mistyped_options()
        if self.slurm:
            problems += _reasons_against_slurm(cache)
        if problems:
            raise InputError(problems)

    def _mistyped_options(self) -> list[str]:
        problems = []
        if self.backend not in BACKENDS:
            problems.append(f"the backend is one of {', '.join(BACKENDS)}, not {self.backend!r}")
        has_slurm_options = self.partition or self.gpus or self.cpus != 1
        if has_slurm_options and not self.slurm:
            problems.append("--partition, --gpus and --cpus have no use without --slurm")
        if self.cpu_partition and not self.gpus:
            problems.append("--cpu-partition has no use without --gpus; give --partition")
        for name in (self.partition, self.cpu_partition):
            if name and not PARTITION_NAMES.fullmatch(name):
                problems.append(f"{name!r} is not the name of a Slurm partition")
        return problems


def _reasons_against_slurm(cache: Path) -> list[str]:
    problems = []
    if missing := missing_slurm_commands():
        problems.append(f"--slurm needs {', '.join(missing)} on PATH; run this on a cluster's login node")
    if UNUSABLE_IN_A_SLURM_PATH.search(str(cache)):
        problems.append(f"{cache}: Slurm cannot use a path with %, \\ or a line break; set MVI_ZOO_CACHE")
    return problems


def missing_slurm_commands() -> list[str]:
    return [command for command in SLURM_COMMANDS if not shutil.which(command)]
