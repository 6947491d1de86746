"""Jobs under Apptainer, which needs neither a daemon nor root."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.execution.backend import JobExit
from harness.execution.containers import inside
from harness.execution.containers.inside import Bind
from harness.execution.containers.recipe import Image
from harness.execution.hardware import BYTES_IN_GIB
from harness.execution.job import Job, Resources
from harness.execution.processes.local import Process
from harness.files import csv_text

MEMORY_CHECK_S = 0.5
"""The time between two measurements of a job's memory."""
APPTAINER_FAILED = 255
"""The exit status with which Apptainer reports a failure of its own."""
END_CHECK_S = 0.01
"""The time between two checks of whether a stopped container's processes are gone."""
HARMLESS_VARIABLES = ("APPTAINER_CACHEDIR", "APPTAINER_TMPDIR", "APPTAINER_DOCKER_")
"""Apptainer's variables that begin like this are kept by `host_environment`, since they add nothing to a container."""


@dataclass(frozen=True)
class ApptainerBackend:
    """Runs each job in an Apptainer container without a network."""

    image: Image
    root: Path
    """The folder with the base image's file system."""
    environments: Sequence[Bind]
    """The Python environments that are mounted into it."""
    code: inside.CodeFolders
    memory_gb: float | None
    name = "apptainer"

    @property
    def image_id(self) -> str:
        return self.image.id

    def start(self, job: Job, resources: Resources) -> Process:
        scratch = job.outputs / "scratch"  # Apptainer's own /tmp holds only 64 MB.
        scratch.mkdir()
        binds = [*self.environments, *inside.binds(job, self.code), Bind(scratch, "/tmp", writable=True)]
        options = ["--net", "--network", "none", "--cwd", inside.OUTPUTS]
        if resources.gpu:
            options.append("--nv")
        # The variables are set by the program `env`, since Apptainer's --env splits values at commas.
        variables = [f"{name}={value}" for name, value in inside.environment(resources, self.code).items()]
        command = container_command(self.root, binds, options, ["env", *variables, *inside.command(self.image)])
        return _Container(command, job, resources, self.memory_gb)


def container_command(root: Path, binds: Iterable[Bind], options: Sequence[str], command: Sequence[str]) -> list[str]:
    """The command line that runs `command` in a container, which sees only these `binds`.

    Apptainer, or a site's configuration, would otherwise share further folders.
    """
    isolation = ["--containall", "--no-eval", "--no-privs", "--no-mount", "bind-paths,hostfs,home,cwd,tmp"]
    mounts = []
    for bind in binds:
        mounts += ["--mount", _mount_option(bind)]
    return ["apptainer", "--quiet", "exec", *isolation, *options, *mounts, str(root), *command]


def host_environment() -> dict[str, str]:
    """This process's environment variables, without most of those that configure Apptainer.

    Clusters set some, such as APPTAINER_BIND, to add things to every container.
    """
    environment = {}
    for name, value in os.environ.items():
        steers_apptainer = name.startswith(("APPTAINER", "SINGULARITY"))
        if not steers_apptainer or name.startswith(HARMLESS_VARIABLES):
            environment[name] = value
    return environment


def _mount_option(bind: Bind) -> str:
    """The value of --mount for one folder.

    It is read as CSV, so unlike --bind it takes paths with commas and colons.
    """
    fields = ["type=bind", f"source={bind.source}", f"destination={bind.target}"]
    if not bind.writable:
        fields.append("ro")
    return csv_text(fields, rows=[]).removesuffix("\n")


class _Container(Process):
    """A job under Apptainer.

    Its memory is watched from outside: Apptainer's own limit needs control groups, which clusters rarely delegate.
    """

    def __init__(self, command: Sequence[str], job: Job, resources: Resources, memory_gb: float | None) -> None:
        # Apptainer lets proxy settings through even a clean environment, and they may hold a password.
        environment = {name: value for name, value in host_environment().items() if not name.lower().endswith("_proxy")}
        super().__init__(command, environment, job, resources)
        self._memory_limit_bytes = int(memory_gb * BYTES_IN_GIB) if memory_gb else None
        self._next_memory_check = 0.0

    def poll(self) -> JobExit | None:
        status = self.process.poll()
        if status == APPTAINER_FAILED:
            return JobExit("Apptainer could not run the container; see the job's log")
        if status is not None:
            return inside.exit_from_container_status(status)
        if self._memory_limit_bytes and time.monotonic() > self._next_memory_check:
            self._next_memory_check = time.monotonic() + MEMORY_CHECK_S
            if self._bytes_in_use() > self._memory_limit_bytes:
                return inside.out_of_memory(self._memory_limit_bytes)
        return super().poll()

    def stop(self) -> None:
        processes = self._processes()
        super().stop()
        # The kernel ends the rest of the container a moment after its first process.
        while any(_is_alive(process) for process in processes):
            time.sleep(END_CHECK_S)

    def _processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self.process.returncode is None:
                return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def _bytes_in_use(self) -> int:
        total = 0
        for process in self._processes():
            with suppress(psutil.Error):
                usage = process.memory_info()
                total += usage.rss - getattr(usage, "shared", 0)  # The kernel can free mapped libraries.
        return total


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
