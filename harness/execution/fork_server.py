"""A process that imports libraries once, and starts each job as a copy of itself.

It never loads an entry's code or reads a job's input, so every copy begins as clean as a new process would.
Run by `forking.py` as `python -m harness.execution.fork_server`, with a socket as its standard input.
"""

import gc
import json
import os
import pkgutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from harness.execution import lifeline, worker
from harness.execution.step import Values

LONGEST_REQUEST = 1 << 16
STDIN = 0
SPARE_STREAM = 3


def serve(requests: socket.socket) -> None:
    """A request is a job's modules and paths, with its own socket. Returns when the coordinator is done or gone."""
    loaded: set[str] = set()
    while (request := socket.recv_fds(requests, LONGEST_REQUEST, 1))[0]:
        modules, paths = json.loads(request[0])
        if new := [name for name in modules if name not in loaded]:
            _load(new)
            loaded.update(new)
        with socket.socket(fileno=request[1][0]) as line:
            if not os.fork():
                os.dup2(os.open(os.devnull, os.O_RDONLY), requests.fileno())
                _supervise(line, *map(Path, paths))


def _load(modules: list[str]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # A library may start a program, and wait for it.
    for name in modules:
        with suppress(Exception):  # The job that imports it reports the fault.
            pkgutil.resolve_name(name)
    for model in Values.__subclasses__():
        model.model_rebuild(raise_errors=False)
    gc.freeze()  # A collection in a copy would touch, and so duplicate, every object.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def _supervise(line: socket.socket, inputs: Path, outputs: Path, log: Path) -> NoReturn:
    """Sends the job's status. When the line closes, even through `kill -9`, it ends the job and all that it started."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    lifeline.adopt_orphans()
    jobs_end, supervisors_end = os.pipe()
    if not (job := os.fork()):
        os.close(supervisors_end)
        os.setpgid(0, 0)
        _start_lifeline(jobs_end, line)
        _run_job(inputs, outputs, log)

    def kill_once_closed() -> None:
        with suppress(OSError):
            line.recv(1)
        lifeline.end_job(job)

    with suppress(OSError):  # Either process may come first.
        os.setpgid(job, job)
    threading.Thread(target=kill_once_closed, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    with suppress(ChildProcessError):  # No child is left.
        while True:
            lifeline.kill_descendants(os.getpid())
            os.wait()
    with suppress(OSError):
        line.send(str(status).encode())
    os._exit(0)


def _start_lifeline(pipe: int, line: socket.socket) -> None:
    """The shell holds the line open, so the coordinator hears of a killed supervisor only once the job is gone."""
    lifeline.adopt_orphans()
    command = ["sh", "-c", lifeline.script(str(os.getpid()))]
    streams = [(os.POSIX_SPAWN_DUP2, pipe, STDIN), (os.POSIX_SPAWN_DUP2, line.fileno(), SPARE_STREAM)]
    os.posix_spawnp("sh", command, os.environ, file_actions=streams)
    os.close(pipe)
    line.close()


def _run_job(inputs: Path, outputs: Path, log: Path) -> NoReturn:
    """Its log starts with what the libraries said as they were imported, as that of a new process would."""
    os.chdir(outputs)
    errors = sys.stderr.fileno()
    with log.open("wb") as file:
        file.write(os.pread(errors, os.fstat(errors).st_size, 0))
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), errors)
    worker.main(inputs, outputs)


if __name__ == "__main__":
    os.dup2(os.memfd_create("said while importing"), sys.stderr.fileno())
    serve(socket.socket(fileno=sys.stdin.fileno()))
    os._exit(0)
