"""Times a command as a user meets it: its wall and processor time, its memory, and its longest silence."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import psutil

READ_BYTES = 65_536
SECONDS_BETWEEN_MEMORY_SAMPLES = 0.5


@dataclass(frozen=True)
class CommandCost:
    """What one command took."""

    seconds: float
    cpu_seconds: float
    """Of the command and all its jobs."""
    peak_mb: float
    """Of its largest process."""
    silent_seconds: float
    """The longest time in which it printed nothing."""

    def __str__(self) -> str:
        times = f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU s"
        return f"{times}, {self.peak_mb:.0f} MB, silent for at most {self.silent_seconds:.1f} s"


def measure(command: Sequence[object], folder: Path) -> CommandCost:
    """Runs a command in this folder. It must succeed.

    Jobs are forked by a server that nobody waits for, so the processor time is the whole machine's. Keep it idle.
    """
    words = [str(word) for word in command]
    output = b""
    output_times = []
    memory_samples_mb = [0.0]
    cpu_seconds_before = _machine_cpu_seconds()
    started = time.perf_counter()
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        threading.Thread(target=_sample_memory, args=(process, memory_samples_mb), daemon=True).start()
        while chunk := os.read(process.stdout.fileno(), READ_BYTES):
            output += chunk
            output_times.append(time.perf_counter())
    ended = time.perf_counter()
    assert process.returncode == 0, output.decode()

    silences = [later - earlier for earlier, later in pairwise([started, *output_times, ended])]
    return CommandCost(
        seconds=ended - started,
        cpu_seconds=_machine_cpu_seconds() - cpu_seconds_before,
        peak_mb=max(memory_samples_mb),
        silent_seconds=max(silences),
    )


def describe_size(folder: Path) -> str:
    """As in "12 MB in 340 files". A file with two names counts once."""
    statuses = [path.stat() for path in folder.rglob("*") if path.is_file()]
    bytes_by_inode = {status.st_ino: status.st_size for status in statuses}
    megabytes = sum(bytes_by_inode.values()) / 1e6
    return f"{megabytes:.0f} MB in {len(bytes_by_inode)} files"


def _machine_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def _sample_memory(command: subprocess.Popen, samples_mb: list[float]) -> None:
    """Appends the peak memory of each of the command's processes, again and again, until the command ends."""
    while command.returncode is None:
        with suppress(psutil.Error, OSError):  # A process may end at any moment.
            parent = psutil.Process(command.pid)
            for process in (parent, *parent.children(recursive=True)):
                samples_mb.append(_peak_memory_mb(process.pid))
        time.sleep(SECONDS_BETWEEN_MEMORY_SAMPLES)


def _peak_memory_mb(process_id: int) -> float:
    """The most memory that a process has held so far, as Linux records it. 0 for one that has just ended."""
    status = Path(f"/proc/{process_id}/status").read_text()
    peak = re.search(r"VmHWM:\s*(?P<kilobytes>\d+)", status)
    return int(peak["kilobytes"]) / 1024 if peak else 0.0
