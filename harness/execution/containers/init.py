"""A Docker container's first process: runs the worker, and ends the container when the coordinator dies.

The engine closes standard input when the coordinator's connection drops, even through `kill -9`.
The kernel then ends every other process of the container, and none of them can kill this one.
It runs with `python -I -S`, so it can import only the standard library.
"""

import ctypes
import os
import subprocess
import sys
import threading

PR_SET_NO_NEW_PRIVS = 38
"""From Linux's prctl.h."""
PRIVATE_UMASK = 0o077
SIGNAL_STATUS_OFFSET = 128
"""A shell reports death by a signal as this plus the signal's number."""


def _forbid_new_privileges() -> None:
    """Sets Linux's flag `no_new_privs`. Docker has an option for it, but Docker from snap cannot use that option."""
    switch_on = ctypes.c_ulong(1)
    unused = ctypes.c_ulong(0)
    ctypes.CDLL(None).prctl(PR_SET_NO_NEW_PRIVS, switch_on, unused, unused, unused)


def _exit_with_the_coordinator() -> None:
    """Waits until standard input closes, which means that the coordinator is gone, and then ends this process."""
    sys.stdin.buffer.read()
    os._exit(1)


if __name__ == "__main__":
    _forbid_new_privileges()
    threading.Thread(target=_exit_with_the_coordinator, daemon=True).start()
    status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, umask=PRIVATE_UMASK)
    was_killed_by_signal = status < 0
    os._exit(SIGNAL_STATUS_OFFSET + abs(status) if was_killed_by_signal else status)
