"""A process that imports libraries once, and starts each job as a copy of itself.

It never loads an entry's code or reads a job's input, so every copy begins as clean as a new process would.
`forking.py` runs it as `python -m harness.execution.processes.fork_server`, with a socket as its standard input.

For each job the server forks a *supervisor*, which forks the job and tells the coordinator how that ended.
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
from harness.execution.processes import lifeline
from harness.execution.step import Values

LONGEST_REQUEST_BYTES = 1 << 16
STDIN = 0
SPARE_STREAM = 3
"""The first file descriptor after the standard three."""


def serve(requests: socket.socket) -> None:
    """Starts a job for each request, until the coordinator is done or gone.

    A request has the modules to import and the job's paths, and brings a socket for that job's exit status.
    """
    imported: set[str] = set()
    while True:
        request, descriptors, _flags, _address = socket.recv_fds(requests, LONGEST_REQUEST_BYTES, maxfds=1)
        if not request:
            return
        modules, paths = json.loads(request)
        if new_modules := [name for name in modules if name not in imported]:
            _import_modules(new_modules)
            imported.update(new_modules)
        inputs, outputs, log = map(Path, paths)
        with socket.socket(fileno=descriptors[0]) as coordinator:
            is_supervisor = os.fork() == 0
            if is_supervisor:
                os.dup2(os.open(os.devnull, os.O_RDONLY), requests.fileno())  # No job may read later requests.
                _supervise(coordinator, inputs, outputs, log)


def _import_modules(modules: list[str]) -> None:
    """Imports the modules and builds the steps' pydantic models, so that no forked job has to do it again."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # A library may start a program, and wait for it.
    for name in modules:
        with suppress(Exception):  # The job that imports it reports the fault.
            pkgutil.resolve_name(name)
    for model in Values.__subclasses__():
        model.model_rebuild(raise_errors=False)
    gc.freeze()  # Otherwise a garbage collection in a forked job would touch every object, and so copy its memory.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Supervisors that have ended then leave no zombies.


def _supervise(coordinator: socket.socket, inputs: Path, outputs: Path, log: Path) -> NoReturn:
    """Starts the job, and sends its exit status to the coordinator.

    When the coordinator's socket closes, even through `kill -9`, it ends the job and all that the job started.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    lifeline.adopt_orphans()
    lifelines_end, supervisors_end = os.pipe()
    job_pid = os.fork()
    if job_pid == 0:
        os.close(supervisors_end)
        os.setpgid(0, 0)
        _start_lifeline(lifelines_end, coordinator)
        _run_job(inputs, outputs, log)

    with suppress(OSError):  # The job does the same, and either process may come first.
        os.setpgid(job_pid, job_pid)
    threading.Thread(target=_end_job_when_closed, args=(coordinator, job_pid), daemon=True).start()
    _, wait_status = os.waitpid(job_pid, 0)
    _kill_remaining_children()
    with suppress(OSError):
        coordinator.send(str(os.waitstatus_to_exitcode(wait_status)).encode())
    os._exit(0)


def _end_job_when_closed(coordinator: socket.socket, job_pid: int) -> None:
    with suppress(OSError):
        coordinator.recv(1)  # The coordinator sends nothing, so this returns only when it closes.
    lifeline.end_job(job_pid)


def _kill_remaining_children() -> None:
    with suppress(ChildProcessError):  # `os.wait` raises this once no child is left.
        while True:
            lifeline.kill_descendants(os.getpid())
            os.wait()


def _start_lifeline(pipe: int, coordinator: socket.socket) -> None:
    """Starts the shell that ends this job if its supervisor is killed.

    The shell holds the coordinator's socket open, so the coordinator sees it close only once the job is gone.
    """
    lifeline.adopt_orphans()
    command = ["sh", "-c", lifeline.script(str(os.getpid()))]
    streams = [(os.POSIX_SPAWN_DUP2, pipe, STDIN), (os.POSIX_SPAWN_DUP2, coordinator.fileno(), SPARE_STREAM)]
    os.posix_spawnp("sh", command, os.environ, file_actions=streams)
    os.close(pipe)
    coordinator.close()


def _run_job(inputs: Path, outputs: Path, log: Path) -> NoReturn:
    """Runs the worker. Its log starts with what the libraries printed on import, as in a new process."""
    os.chdir(outputs)
    error_stream = sys.stderr.fileno()
    import_messages = os.pread(error_stream, os.fstat(error_stream).st_size, 0)
    with log.open("wb") as log_file:
        log_file.write(import_messages)
        os.dup2(log_file.fileno(), sys.stdout.fileno())
        os.dup2(log_file.fileno(), error_stream)
    worker.main(inputs, outputs)


if __name__ == "__main__":
    os.dup2(os.memfd_create("import messages"), sys.stderr.fileno())
    serve(socket.socket(fileno=sys.stdin.fileno()))
    os._exit(0)
