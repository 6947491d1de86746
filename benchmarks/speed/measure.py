"""Times a command as a user meets it: its wall and processor time, its memory, and its longest silence."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """Of the command and all its jobs."""
    peak_mb: float
    """Of its largest process."""
    silence: float

    def __str__(self):
        times = f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s"
        return f"{times}, {self.peak_mb:.0f} MB, silent for at most {self.silence:.1f} s"


def measure(command, folder):
    """Jobs are forked by a server that nobody waits for, so the processor time is the whole machine's. Keep it idle."""
    busy, moments, peaks = _busy_seconds(), [time.perf_counter()], [0]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), cwd=folder, **pipes) as process:
        threading.Thread(target=_watch_memory, args=(process, peaks), daemon=True).start()
        said = b""
        while more := os.read(process.stdout.fileno(), 1 << 16):
            said += more
            moments.append(time.perf_counter())
    moments.append(time.perf_counter())
    assert process.returncode == 0, said.decode()
    silence = max(later - earlier for earlier, later in pairwise(moments))
    return Cost(moments[-1] - moments[0], _busy_seconds() - busy, max(peaks), silence)


def size_of(folder):
    """In MB, and the number of files. A file with two names counts once."""
    files = {path.stat().st_ino: path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()}
    return sum(files.values()) / 1e6, len(files)


def _busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def _watch_memory(process, peaks):
    while process.returncode is None:
        with suppress(psutil.Error, OSError, IndexError):
            for own in (top := psutil.Process(process.pid), *top.children(recursive=True)):
                peaks.append(int(Path(f"/proc/{own.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)
        time.sleep(0.5)
