"""Ends a job and all that it started, even if the process that watches over it is killed with `kill -9`.

A shell in the job's process group waits on a pipe from that process. When the pipe closes, the shell runs this file
and then kills the group. That shell is called the lifeline. It is a separate process, since a stuck job could not end
itself.
"""

import ctypes
import os
import shlex
import signal
import sys
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36
"""From Linux's prctl.h."""


def script(job_pid: str) -> str:
    """The commands for `sh`, which has the pipe as its input. `job_pid` is a number or a shell variable."""
    end_this_job = shlex.join([sys.executable, "-P", __file__])
    return f"read _; {end_this_job} {job_pid}; kill -9 0"


def end_job(job_pid: int) -> None:
    """Kills a job's process group, and any program that it started which has left that group."""
    kill_descendants(job_pid)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(job_pid, signal.SIGKILL)


def kill_descendants(ancestor_pid: int) -> None:
    """Kills a process's children, their children and so on, but never the calling process."""
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(ancestor_pid).children(recursive=True):
            if process.pid != os.getpid():
                with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                    process.kill()


def adopt_orphans() -> None:
    """For Linux: a descendant whose parent has ended becomes this process's child, and so can still be found."""
    switch_on = ctypes.c_ulong(1)
    unused = ctypes.c_ulong(0)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, switch_on, unused, unused, unused)


if __name__ == "__main__":
    end_job(int(sys.argv[1]))
