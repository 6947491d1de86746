"""Jobs as Docker containers."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.types import LogConfig, Mount
from docker.utils.socket import frames_iter

from harness.execution.backend import JobExit, out_of_time
from harness.execution.containers import inside
from harness.execution.containers.docker_client import ENGINE_ERRORS, connect, explain_engine_error
from harness.execution.containers.docker_host import DockerHost
from harness.execution.containers.recipe import Image
from harness.execution.hardware import BYTES_IN_GIB
from harness.execution.job import Job, Resources
from harness.files import digest

DEFAULT_MEMORY_SHARE = 0.9
"""The share of the engine's memory that a job may use if --memory is not given."""
MAX_PROCESSES = 4096
NANO_CPUS_IN_A_CORE = 10**9
LOG_WAIT_S = 5
GONE_OR_GOING = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)
"""The engine answers with these when asked to remove a container that is already removed, or is being removed."""
ENGINE_STOPPED = "the Docker Engine stopped during the job; start it and run again"


@dataclass(frozen=True)
class DockerBackend:
    """Runs each job in a Docker container without a network or privileges."""

    image: Image
    code: inside.CodeFolders
    memory_gb: float | None
    name = "docker"

    @property
    def image_id(self) -> str:
        return self.image.id

    def start(self, job: Job, resources: Resources) -> "Container":
        return Container(self, job, resources)


class Container:
    """One job's container. Making it starts it; if that fails, `poll` gives the reason."""

    def __init__(self, backend: DockerBackend, job: Job, resources: Resources) -> None:
        self.job = job
        self.resources = resources
        self.name = f"mvi-zoo-{digest(str(job.folder))}"
        self.deadline = time.monotonic() + resources.time_limit_s
        self.api: docker.APIClient | None = None
        self.job_exit: JobExit | None = None
        self.log_thread: threading.Thread | None = None
        """It copies the container's output to the log, and then sets `job_exit`."""
        job.log.write_bytes(b"")
        host = None
        try:
            api = connect()
            self.api = api
            host = DockerHost(api.info())
            self._remove()  # A coordinator that was killed may have left a container of this name.
            self._create(api, host, backend)
            # This connection carries the container's output. When it closes, the container ends: see init.py.
            stream = api.attach_socket(self.name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            api.start(self.name)
        except ENGINE_ERRORS as error:
            cause = explain_engine_error(error)
            cannot_see_a_mount = "source path" in cause
            advice = f"{host.mount_advice()}. " if host and cannot_see_a_mount else ""
            self.job_exit = JobExit(f"its container could not start: {advice}{cause}")
        else:
            self.log_thread = threading.Thread(target=self._follow, args=(api, stream), daemon=True)
            self.log_thread.start()

    def poll(self) -> JobExit | None:
        if not self.job_exit and time.monotonic() > self.deadline:
            return out_of_time(self.resources)
        return self.job_exit

    def stop(self) -> None:
        with suppress(*ENGINE_ERRORS):  # If the engine has stopped, its containers have stopped too.
            self._remove()
        if self.log_thread:
            self.log_thread.join(timeout=LOG_WAIT_S)
        if self.api:
            self.api.close()

    def _create(self, api: docker.APIClient, host: DockerHost, backend: DockerBackend) -> None:
        if backend.memory_gb:
            self.memory_limit_bytes = int(backend.memory_gb * BYTES_IN_GIB)
        else:
            self.memory_limit_bytes = int(host.info["MemTotal"] * DEFAULT_MEMORY_SHARE)
        cores = min(self.resources.threads, host.info["NCPU"])
        can_limit_cores = host.info["CpuCfsQuota"]
        gpu_options = host.gpu_options(self.resources.gpu) if self.resources.gpu else {}
        config = api.create_host_config(
            mounts=[
                Mount(bind.target, str(bind.source), type="bind", read_only=not bind.writable)
                for bind in inside.binds(self.job, backend.code)
            ],
            network_mode="none",
            read_only=True,
            tmpfs={"/tmp": "exec,mode=1777"},  # Triton and Numba run code that they compile there.
            cap_drop=["ALL"],
            security_opt=host.security_options(),
            mem_limit=self.memory_limit_bytes,
            memswap_limit=self.memory_limit_bytes,
            shm_size=self.memory_limit_bytes,
            nano_cpus=cores * NANO_CPUS_IN_A_CORE if can_limit_cores else None,
            pids_limit=MAX_PROCESSES,
            log_config=LogConfig(type=LogConfig.types.NONE),  # Output may quote patient data.
            **gpu_options,
        )
        # A rootless engine maps the caller to the container's root.
        is_rootless = "name=rootless" in (host.info["SecurityOptions"] or ())
        api.create_container(
            backend.image.id,
            name=self.name,
            entrypoint=[backend.image.python, "-I", "-S", f"{inside.CODE}/{inside.INIT}"],
            command=inside.command(backend.image),
            environment=inside.environment(self.resources, backend.code),
            working_dir=inside.OUTPUTS,
            user="0:0" if is_rootless else f"{os.getuid()}:{os.getgid()}",
            stdin_open=True,
            labels=["mvi-zoo.job"],
            host_config=config,
            use_config_proxy=False,
        )

    def _follow(self, api: docker.APIClient, stream: Any) -> None:
        """Copies the output to the log until the container ends, then finds out how it ended."""
        job_exit = JobExit(ENGINE_STOPPED)
        try:
            with self.job.log.open("wb", buffering=0) as log:
                for _, output in frames_iter(stream, tty=False):
                    log.write(output)
            status = api.wait(self.name, timeout=None)["StatusCode"]
            ran_out_of_memory = status != 0 and api.inspect_container(self.name)["State"]["OOMKilled"]
            if ran_out_of_memory:
                job_exit = inside.out_of_memory(self.memory_limit_bytes)
            else:
                job_exit = inside.exit_from_container_status(status)
        except NotFound:
            job_exit = JobExit("its container was removed during the job")
        except ENGINE_ERRORS:
            pass
        finally:
            stream.close()
            self.job_exit = job_exit

    def _remove(self) -> None:
        if not self.api:
            return
        try:
            self.api.remove_container(self.name, force=True, v=True)
        except APIError as error:
            if error.status_code not in GONE_OR_GOING:
                raise
