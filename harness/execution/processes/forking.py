"""Local jobs that start in milliseconds, each as a copy of a `fork_server` that has imported their libraries."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from harness.execution.backend import JobExit, JobProcess, exit_from_status, out_of_time
from harness.execution.job import Job, Resources
from harness.execution.processes.local import PRIVATE_UMASK, LocalBackend

IS_SAFE = sys.platform == "linux"
"""Whether jobs may be forked on this system. On macOS, the system's own libraries do not survive a fork."""
LONGEST_STATUS_BYTES = 16


class _ForkedJob:
    """A running job, known by the socket to its supervisor."""

    def __init__(self, supervisor: socket.socket, resources: Resources) -> None:
        self._supervisor = supervisor
        self._resources = resources
        self._deadline = time.monotonic() + resources.time_limit_s
        self.has_ended = False

    def poll(self) -> JobExit | None:
        try:
            status = self._supervisor.recv(LONGEST_STATUS_BYTES, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return out_of_time(self._resources) if time.monotonic() > self._deadline else None
        if not status:  # The socket closed without a status, so the supervisor or its server was killed.
            return exit_from_status(-signal.SIGKILL)
        return exit_from_status(int(status))

    def stop(self) -> None:
        """Closes our side of the socket, so that the supervisor ends the job.

        Then it waits for the supervisor to answer or to close, which happens once the job is gone.
        """
        with self._supervisor:
            self._supervisor.shutdown(socket.SHUT_WR)
            self._supervisor.recv(LONGEST_STATUS_BYTES)
        self.has_ended = True


class _Server:
    """One `fork_server` process, as the coordinator sees it."""

    def __init__(self, backend: LocalBackend, resources: Resources) -> None:
        self._jobs: list[_ForkedJob] = []
        self._requests, servers_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with servers_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "harness.execution.processes.fork_server"],
                stdin=servers_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=backend.code,
                env=backend.environment(resources),
                start_new_session=True,
                umask=PRIVATE_UMASK,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def is_idle(self) -> bool:
        return all(job.has_ended for job in self._jobs)

    def start_job(self, modules: Sequence[str], job: Job, resources: Resources) -> _ForkedJob:
        """Asks the server to import these modules, if it has not yet, and to fork the job."""
        our_end, supervisors_end = socket.socketpair()
        paths = [str(job.inputs), str(job.outputs), str(job.log)]
        request = json.dumps([modules, paths]).encode()
        with supervisors_end, suppress(ConnectionError):  # If the server is gone, the job fails as killed.
            socket.send_fds(self._requests, [request], [supervisors_end.fileno()])
        forked_job = _ForkedJob(our_end, resources)
        self._jobs = [earlier for earlier in self._jobs if not earlier.has_ended]
        self._jobs.append(forked_job)
        return forked_job

    def close(self) -> None:
        self._requests.close()
        self._process.kill()
        self._process.wait()


class _ServerKey(NamedTuple):
    """Jobs share a server only if these agree. Libraries read the number of threads as they are imported."""

    libraries: tuple[str, ...]
    threads: int


class ForkServers:
    """A command's fork servers, one for each set of libraries.

    Idle servers are closed before a new one starts, to save memory: torch takes 400 MB.
    """

    def __init__(self) -> None:
        self._servers: dict[_ServerKey, _Server] = {}

    def fork(self, backend: "ForkingBackend", job: Job, resources: Resources) -> _ForkedJob:
        """Forks the job from the server that has its libraries. That server is started first if it is not running."""
        key = _ServerKey(backend.libraries, resources.threads)
        if key in self._servers and not self._servers[key].is_alive:
            self._servers.pop(key).close()
        if key not in self._servers:
            self._close_idle_servers()
            self._servers[key] = _Server(backend, resources)
        return self._servers[key].start_job([*backend.libraries, *backend.modules], job, resources)

    def _close_idle_servers(self) -> None:
        idle_keys = [key for key, server in self._servers.items() if server.is_idle]
        for key in idle_keys:
            self._servers.pop(key).close()

    def close(self) -> None:
        while self._servers:
            _, server = self._servers.popitem()
            server.close()


@dataclass(frozen=True)
class ForkingBackend(LocalBackend):
    """Runs jobs on this machine as copies of a server, except those that get a GPU."""

    libraries: tuple[str, ...]
    """The slow imports. Jobs share a server only if these are the same."""
    modules: tuple[str, ...]
    """The step's own modules, which the server imports too."""
    servers: ForkServers

    def start(self, job: Job, resources: Resources) -> JobProcess:
        if resources.gpu:  # A library may start CUDA as it is imported, and CUDA does not survive a fork.
            return super().start(job, resources)
        return self.servers.fork(self, job, resources)
