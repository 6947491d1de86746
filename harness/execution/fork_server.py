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

from harness.execution import worker
from harness.execution.step import Values

LONGEST_REQUEST = 1 << 16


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
    if not (job := os.fork()):
        line.close()
        os.setpgid(0, 0)
        os.chdir(outputs)
        with log.open("wb") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())
        worker.main(inputs, outputs)

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(job, signal.SIGKILL)

    def kill_once_closed() -> None:
        with suppress(OSError):
            line.recv(1)
        kill()

    with suppress(OSError):  # Either process may come first.
        os.setpgid(job, job)
    threading.Thread(target=kill_once_closed).start()
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    kill()
    with suppress(OSError):
        line.send(str(status).encode())
    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=sys.stdin.fileno()))
    os._exit(0)
