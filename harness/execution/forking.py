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

from harness.execution.backend import Exit, Running, exit_of, out_of_time
from harness.execution.job import Job, Resources
from harness.execution.local import LocalBackend

IS_SAFE = sys.platform == "linux"
"""On macOS, the system's own libraries do not survive a fork."""


class _Fork:
    def __init__(self, line: socket.socket, resources: Resources) -> None:
        self.line, self.resources, self.deadline = line, resources, time.monotonic() + resources.time_limit_s
        self.has_ended = False

    def poll(self) -> Exit | None:
        try:
            status = self.line.recv(16, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return out_of_time(self.resources) if time.monotonic() > self.deadline else None
        return exit_of(int(status or -signal.SIGKILL))  # Without a status, its server was killed.

    def stop(self) -> None:
        with self.line:
            self.line.shutdown(socket.SHUT_WR)
            self.line.recv(16)
        self.has_ended = True


class _Server:
    def __init__(self, backend: LocalBackend, resources: Resources) -> None:
        self.forks: list[_Fork] = []
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "harness.execution.fork_server"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=backend.code,
                env=backend.environment(resources),
                start_new_session=True,
                umask=0o077,
            )

    def fork(self, modules: Sequence[str], job: Job, resources: Resources) -> _Fork:
        line, theirs = socket.socketpair()
        request = json.dumps([modules, [str(path) for path in (job.inputs, job.outputs, job.log)]]).encode()
        with theirs, suppress(ConnectionError):  # The job then fails as killed.
            socket.send_fds(self.requests, [request], [theirs.fileno()])
        self.forks = [*(fork for fork in self.forks if not fork.has_ended), _Fork(line, resources)]
        return self.forks[-1]

    def close(self) -> None:
        self.requests.close()
        self.process.kill()
        self.process.wait()


class ForkServers:
    """One for each set of libraries, through all phases. Idle ones make room for a new one: torch takes 400 MB."""

    def __init__(self) -> None:
        self._servers: dict[tuple[tuple[str, ...], int], _Server] = {}

    def fork(self, backend: "ForkingBackend", job: Job, resources: Resources) -> _Fork:
        key = backend.libraries, resources.threads
        if key not in self._servers or self._servers[key].process.poll() is not None:
            for other, server in list(self._servers.items()):
                if other == key or all(fork.has_ended for fork in server.forks):
                    self._servers.pop(other).close()
            self._servers[key] = _Server(backend, resources)
        return self._servers[key].fork([*backend.libraries, *backend.modules], job, resources)

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()


@dataclass(frozen=True)
class ForkingBackend(LocalBackend):
    libraries: tuple[str, ...]
    """Jobs share a server only if these are the same."""
    modules: tuple[str, ...]
    servers: ForkServers

    def start(self, job: Job, resources: Resources) -> Running:
        if resources.gpu:  # A library may start CUDA as it is imported, and CUDA does not survive a fork.
            return super().start(job, resources)
        return self.servers.fork(self, job, resources)
