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
from harness.execution.step import Step, StepContext, Values
from harness.files import read_json, write_file
from harness.privacy import OUT_OF_MEMORY

BYTES_IN_MIB = 2**20
KIB_IN_MIB = 1024


def main(inputs: Path, outputs: Path) -> NoReturn:
    """Runs the job's tasks and ends the process. A failure leaves its reason in `error.json`."""
    faulthandler.enable()
    status = 0
    try:
        run_tasks(inputs, outputs, int(os.environ["OMP_NUM_THREADS"]))
        print(f"The job finished. Peak memory: {_peak_memory_mb():.0f} MB.")
    except BaseException as error:  # An entry's `sys.exit()` is a failure too.
        traceback.print_exc()
        write_file(outputs / "error.json", json.dumps(_describe_error(error)))
        status = 1
    sys.stdout.flush()
    os._exit(status)  # A thread that an entry left running must not keep the job alive.


def _describe_error(error: BaseException) -> str:
    """The error's type and message in one line. A lack of memory comes with advice."""
    message = " ".join(str(error).split())
    if not isinstance(error, MemoryError):
        return f"{type(error).__name__}: {message}".rstrip()
    has_advice = "--jobs" in message
    if has_advice:
        return f"MemoryError: {message}"
    return f"MemoryError: {OUT_OF_MEMORY}. {message}".rstrip()


def run_tasks(inputs: Path, outputs: Path, threads: int) -> None:
    """Runs each task that `job.json` lists. Each gets a numbered folder, and is done once `result.json` is there."""
    tasks = read_json(inputs / "job.json")
    for index, (step_address, input_values) in enumerate(tasks):
        step = pkgutil.resolve_name(step_address)
        report_progress = partial(_report_progress, outputs, index)
        is_last_task = index == len(tasks) - 1
        context = StepContext(outputs / str(index), outputs / "checkpoint", threads, report_progress, is_last_task)
        context.out.mkdir()

        started = time.perf_counter()
        step_input = step.input_type.model_validate(input_values, context=inputs)
        receipt = _run_step(step, step_input, context)
        receipt["seconds"] = time.perf_counter() - started
        receipt["peak_memory_mb"] = _peak_memory_mb()
        receipt["modules"] = _loaded_libraries()
        write_file(context.out / "result.json", json.dumps(receipt))
        context.progress(1)


def _run_step(step: Step[Any, Any], step_input: Values, context: StepContext) -> dict[str, Any]:
    """The step's output or, for a step that checks the user's input, the problem that it found."""
    try:
        return {"output": step.function(step_input, context).model_dump()}
    except InputError as error:
        if not step.needs.checks_input:
            raise
        return {"problem": str(error)}


def _loaded_libraries() -> list[str]:
    """The top-level modules that this process has imported, apart from Python's own."""
    top_level_modules = {name.partition(".")[0] for name in list(sys.modules)}
    return sorted(top_level_modules - sys.stdlib_module_names)


def _report_progress(outputs: Path, tasks_done: int, fraction: float) -> None:
    """Writes the job's progress into `progress.json`.

    `fraction` is how much of the present task is done. It comes from an entry's code, so it is clipped to 0 to 1.
    """
    fraction = min(max(float(fraction), 0), 1)
    write_file(outputs / "progress.json", json.dumps(tasks_done + fraction))


def _peak_memory_mb() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / BYTES_IN_MIB
    # Linux's ru_maxrss would include the coordinator's memory, inherited across exec.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    peak_kib = int(status["VmHWM"].split()[0])
    return peak_kib / KIB_IN_MIB


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
