"""The user's choices about where jobs run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    backend: str = "auto"
    jobs: int | None = None
    memory_gb: float | None = None
    """For each container or Slurm job."""
    slurm: bool = False
    partition: str | None = None
    gpus: int = 0
    """For each Slurm job of an entry that can use one."""
