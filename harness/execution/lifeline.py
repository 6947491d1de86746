"""Ends a job and all that it started, even if the process that watches over it is killed with `kill -9`.

A shell in the job's process group waits on a pipe from that process. When the pipe closes, the shell runs this file
and then kills the group. No code inside a stuck job could do that.
"""

import ctypes
import os
import shlex
import signal
import sys
from contextlib import suppress

import psutil

PR_SET_CHILD_SUBREAPER = 36


def script(job: str) -> str:
    """For `sh`, with the pipe as its input. `job` is the job's process id, as a number or a shell variable."""
    end_this_job = shlex.join([sys.executable, "-P", __file__])
    return f"read _; {end_this_job} {job}; kill -9 0"


def end_job(job: int) -> None:
    """The job leads a process group. A program that it started may have left that group."""
    kill_descendants(job)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(job, signal.SIGKILL)


def kill_descendants(ancestor: int) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(ancestor).children(recursive=True):
            if process.pid != os.getpid():
                with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                    process.kill()


def adopt_orphans() -> None:
    """For Linux: a descendant whose parent has ended becomes this process's child, and so can still be found."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


if __name__ == "__main__":
    end_job(int(sys.argv[1]))
