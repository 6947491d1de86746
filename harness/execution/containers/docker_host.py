"""How Docker from snap, and Docker under Windows (WSL2), differ from a plain engine. The source is their manuals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from docker.types import DeviceRequest

ALL_GPUS = -1


@dataclass(frozen=True)
class DockerHost:
    """The machine that a Docker Engine runs on, and the options and advice that suit it."""

    info: Mapping[str, Any]
    """What `docker info` says."""

    @property
    def is_snap(self) -> bool:
        return self.info["DockerRootDir"].startswith("/var/snap/") or "Ubuntu Core" in self.info["OperatingSystem"]

    @property
    def is_wsl(self) -> bool:
        return "microsoft" in self.info["KernelVersion"].lower()

    def security_options(self) -> list[str]:
        """The option `no-new-privileges`, except for Docker from snap.

        Under snap's AppArmor profile, no container starts with this option. init.py sets the same flag from inside.
        """
        return [] if self.is_snap else ["no-new-privileges"]

    def gpu_options(self, gpus: str | None = None) -> dict[str, Any]:
        """The options that give a container the GPUs with these UUIDs, or else all."""
        # Neither WSL2 nor snap picks a GPU by its UUID. There, CUDA_VISIBLE_DEVICES chooses among all.
        if gpus and not (self.is_wsl or self.is_snap):
            request = DeviceRequest(capabilities=[["gpu"]], device_ids=gpus.split(","))
        else:
            request = DeviceRequest(capabilities=[["gpu"]], count=ALL_GPUS)
        return {"device_requests": [request], "runtime": "nvidia" if self.is_snap else None}

    def gpu_advice(self) -> str:
        """What to do where a container cannot reach the GPU."""
        if self.is_snap:
            return "Docker from snap brings its own NVIDIA Container Toolkit, so remove any other and restart"
        if "Docker Desktop" in self.info["OperatingSystem"]:
            return "update the NVIDIA driver in Windows, run `wsl --update`, and use Docker Desktop's WSL 2 engine"
        return "install the NVIDIA Container Toolkit"

    def mount_advice(self) -> str:
        """What to do where the engine cannot see the job's folders."""
        if self.is_snap:
            return "Docker from snap sees only your home folder, so set MVI_ZOO_CACHE to a folder in it"
        if self.is_wsl:
            return "turn on Docker Desktop's WSL integration, and set MVI_ZOO_CACHE to a folder in your Linux home"
        return "the engine must see the cache's folder; set MVI_ZOO_CACHE to one that it can"
