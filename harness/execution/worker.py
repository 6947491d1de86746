"""The program a job runs: `python -m harness.execution.worker INPUTS OUTPUTS`."""

import faulthandler
import importlib
import json
import os
import resource
import sys
import time
import traceback
from functools import partial
from pathlib import Path

from harness.execution.steps import Work
from harness.files import read_json, write_text

MAX_REASON_CHARACTERS = 400


def main(inputs: Path, outputs: Path) -> int:
    faulthandler.enable()
    try:
        run_tasks(inputs, outputs, int(os.environ["OMP_NUM_THREADS"]))
        print(f"The job finished. Peak memory: {_peak_memory_mb():.0f} MB.")
    except BaseException as error:  # An entry's `sys.exit()` is a failure too.
        traceback.print_exc()
        write_text(outputs / "error.json", json.dumps(_reason(error, inputs, outputs)))
        return 1
    return 0


def run_tasks(inputs: Path, outputs: Path, threads: int) -> None:
    for index, task in enumerate(read_json(inputs / "job.json")):
        step = importlib.import_module(f"harness.execution.steps.{task['step']}")
        work = Work(
            spec=task["spec"],
            files={name: inputs / file for name, file in task["files"].items()},
            out=outputs / str(index),
            checkpoint_dir=outputs / "checkpoint",
            threads=threads,
            progress=partial(_report_progress, outputs, index),
        )
        work.out.mkdir()
        started = time.perf_counter()
        result = step.run(work)
        measured = {"seconds": time.perf_counter() - started, "peak_memory_mb": _peak_memory_mb()}
        modules = sorted({name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names)
        write_text(work.out / "result.json", json.dumps(measured | {"modules": modules} | result))
        work.progress(1)


def _report_progress(outputs: Path, tasks_done: int, fraction: float) -> None:
    write_text(outputs / "progress.json", json.dumps(tasks_done + min(max(float(fraction), 0), 1)))


def _reason(error: BaseException, *folders: Path) -> str:
    """One line for the leaderboard, without this machine's paths."""
    message = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    if isinstance(error, MemoryError) and "--jobs" not in message:
        message = f"out of memory; try fewer --jobs or --budget quick ({message})"
    for folder in folders:
        message = message.replace(f"{folder}{os.sep}", "")
    return message.replace(f"{Path.home()}{os.sep}", f"~{os.sep}")[:MAX_REASON_CHARACTERS]


def _peak_memory_mb() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Linux's ru_maxrss would include the coordinator's memory, inherited across exec.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


if __name__ == "__main__":
    status = main(Path(sys.argv[1]), Path(sys.argv[2]))
    sys.stdout.flush()
    os._exit(status)  # A thread that an entry left running must not keep the job alive.
