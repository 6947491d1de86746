"""The program a job runs: `python -m harness.execution.worker INPUTS OUTPUTS`."""

import faulthandler
import json
import os
import pkgutil
import resource
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from harness.errors import InputError
from harness.execution.step import Step, Values, Work
from harness.files import read_json, write_file
from harness.privacy import OUT_OF_MEMORY


def main(inputs: Path, outputs: Path) -> NoReturn:
    faulthandler.enable()
    status = 0
    try:
        run_tasks(inputs, outputs, int(os.environ["OMP_NUM_THREADS"]))
        print(f"The job finished. Peak memory: {_peak_memory_mb():.0f} MB.")
    except BaseException as error:  # An entry's `sys.exit()` is a failure too.
        traceback.print_exc()
        write_file(outputs / "error.json", json.dumps(_described(error)))
        status = 1
    sys.stdout.flush()
    os._exit(status)  # A thread that an entry left running must not keep the job alive.


def _described(error: BaseException) -> str:
    message = " ".join(str(error).split())
    if not isinstance(error, MemoryError):
        return f"{type(error).__name__}: {message}".rstrip()
    if "--jobs" in message:
        return f"MemoryError: {message}"
    return f"MemoryError: {OUT_OF_MEMORY}. {message}".rstrip()


def run_tasks(inputs: Path, outputs: Path, threads: int) -> None:
    tasks = read_json(inputs / "job.json")
    for index, (address, values) in enumerate(tasks):
        step = pkgutil.resolve_name(address)
        progress = partial(_report_progress, outputs, index)
        work = Work(outputs / str(index), outputs / "checkpoint", threads, progress, index == len(tasks) - 1)
        work.out.mkdir()
        started = time.perf_counter()
        receipt = _answer(step, step.input_type.model_validate(values, context=inputs), work) | {
            "seconds": time.perf_counter() - started,
            "peak_memory_mb": _peak_memory_mb(),
            "modules": sorted({name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names),
        }
        write_file(work.out / "result.json", json.dumps(receipt))
        work.progress(1)


def _answer(step: Step[Any, Any], given: Values, work: Work) -> dict[str, Any]:
    try:
        return {"output": step.function(given, work).model_dump()}
    except InputError as error:
        if not step.needs.checks_input:
            raise
        return {"problem": str(error)}


def _report_progress(outputs: Path, tasks_done: int, fraction: float) -> None:
    write_file(outputs / "progress.json", json.dumps(tasks_done + min(max(float(fraction), 0), 1)))


def _peak_memory_mb() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Linux's ru_maxrss would include the coordinator's memory, inherited across exec.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
