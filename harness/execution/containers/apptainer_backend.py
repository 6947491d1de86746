"""Jobs under Apptainer, which needs neither a daemon nor root."""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.execution.backend import Exit
from harness.execution.containers import inside
from harness.execution.containers.inside import Bind
from harness.execution.containers.recipe import Image
from harness.execution.job import Job, Resources
from harness.execution.local import Process
from harness.files import csv_text

MEMORY_CHECK_S = 0.5
OWN_FAILURE = 255


@dataclass(frozen=True)
class ApptainerBackend:
    image: Image
    root: Path
    environments: Sequence[Bind]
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
        options = ["--net", "--network", "none", "--cwd", inside.OUTPUTS, *(["--nv"] if resources.gpu else [])]
        # Through `env`, since --env splits values at commas.
        variables = [f"{name}={value}" for name, value in inside.environment(resources, self.code).items()]
        command = contained(self.root, binds, options, ["env", *variables, *inside.command(self.image)])
        return _Container(command, job, resources, self.memory_gb)


def contained(root: Path, binds: Iterable[Bind], options: Sequence[str], command: Sequence[str]) -> list[str]:
    """A command line with none of the folders that Apptainer, or a site's configuration, would share."""
    isolation = ["--containall", "--no-eval", "--no-privs", "--no-mount", "bind-paths,hostfs,home,cwd,tmp"]
    mounts = [word for bind in binds for word in ("--mount", _mount(bind))]
    return ["apptainer", "--quiet", "exec", *isolation, *options, *mounts, str(root), *command]


def host_environment() -> dict[str, str]:
    """Clusters set variables such as APPTAINER_BIND, which would add to the container."""
    harmless = ("APPTAINER_CACHEDIR", "APPTAINER_TMPDIR", "APPTAINER_DOCKER_")
    own = {name for name in os.environ if name.startswith(("APPTAINER", "SINGULARITY"))}
    return {name: value for name, value in os.environ.items() if name not in own or name.startswith(harmless)}


def _mount(bind: Bind) -> str:
    """--mount is read as CSV, so unlike --bind it takes paths with commas and colons."""
    fields = ["type=bind", f"source={bind.source}", f"destination={bind.target}", *([] if bind.writable else ["ro"])]
    return csv_text(fields, []).removesuffix("\n")


class _Container(Process):
    """Watches memory from outside: Apptainer's own limit needs control groups, which clusters rarely delegate."""

    def __init__(self, command: Sequence[str], job: Job, resources: Resources, memory_gb: float | None) -> None:
        # Apptainer lets proxy settings through even a clean environment, and they may hold a password.
        environment = {name: value for name, value in host_environment().items() if not name.lower().endswith("_proxy")}
        super().__init__(command, environment, job, resources)
        self.memory, self.next_check = memory_gb and int(memory_gb * 2**30), 0.0

    def poll(self) -> Exit | None:
        status = self.process.poll()
        if status == OWN_FAILURE:
            return Exit("Apptainer could not run the container; see the job's log")
        if status is not None:
            return inside.exit_from(status)
        if self.memory and time.monotonic() > self.next_check:
            self.next_check = time.monotonic() + MEMORY_CHECK_S
            if self._memory_in_use() > self.memory:
                return inside.out_of_memory(int(self.memory))
        return super().poll()

    def stop(self) -> None:
        processes = self._processes()
        super().stop()
        # The kernel ends the rest of the container a moment after its first process.
        while any(map(_alive, processes)):
            time.sleep(0.01)

    def _processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self.process.returncode is None:
                return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def _memory_in_use(self) -> int:
        total = 0
        for process in self._processes():
            with suppress(psutil.Error):
                usage = process.memory_info()
                total += usage.rss - getattr(usage, "shared", 0)  # Mapped libraries can be dropped.
        return total


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
