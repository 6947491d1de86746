"""What a job finds inside its container, whichever engine runs it."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.execution.backend import JobExit, exit_from_status, worker_command, worker_environment
from harness.execution.containers.init import SIGNAL_STATUS_OFFSET
from harness.execution.containers.recipe import Image
from harness.execution.hardware import BYTES_IN_GIB
from harness.execution.job import Job, Resources

CODE = "/job/code"
INPUTS = "/job/inputs"
OUTPUTS = "/job/outputs"
COMPILED = "/job/compiled"
INIT = "harness/execution/containers/init.py"
# The code that a container gets. It leaves out the other entries, and also harness.cohort, whose generator of synthetic
# patients could reveal their labels.
JOB_CODE = (
    *(f"harness/{module}.py" for module in ("__init__", "config", "errors", "files", "formula", "privacy", "problems")),
    *(f"harness/{package}/" for package in ("contract", "imaging", "stats", "steps", "studies/steps")),
    *(f"harness/execution/{module}.py" for module in ("__init__", "gpus", "hardware", "step", "worker")),
    *(INIT, "harness/studies/__init__.py", "zoo/__init__.py", "zoo/common/"),
)
# Variables that begin like this choose the libraries' numeric routines, and so affect the last digits of a prediction.
NUMERIC_VARIABLES = ("OPENBLAS_", "NPY_", "MKL_CBWR", "MKL_ENABLE_", "ATEN_CPU_", "ONEDNN_", "DNNL_", "CUBLAS_")
HIGHEST_SIGNAL = 63


@dataclass(frozen=True)
class Bind:
    """A folder of this machine that a container sees at `target`."""

    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class CodeFolders:
    """The folders from which a container's job takes its code."""

    source: Path
    """The copy of `JOB_CODE`."""
    compiled: Path | None = None
    """Where the job may keep machine code for later jobs."""


def binds(job: Job, code: CodeFolders) -> list[Bind]:
    """All the folders that a job's container sees."""
    folders = [Bind(code.source, CODE)]
    if code.compiled:
        folders.append(Bind(code.compiled, COMPILED, writable=True))
    folders.append(Bind(job.inputs, INPUTS))
    folders.append(Bind(job.outputs, OUTPUTS, writable=True))
    return folders


def command(image: Image) -> list[str]:
    return worker_command(image.python, INPUTS, OUTPUTS)


def environment(resources: Resources, code: CodeFolders) -> dict[str, str]:
    """All environment variables of a job's container. Of the user's own, it gets only the `NUMERIC_VARIABLES`."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(NUMERIC_VARIABLES)}
    if code.compiled:
        variables["MVI_ZOO_COMPILED"] = COMPILED
    variables |= worker_environment(resources)
    # USER is set because torch asks for the user's name, and the image has no name for the caller's user id.
    return variables | {"PYTHONPATH": CODE, "HOME": "/tmp", "USER": "job"}


def exit_from_container_status(status: int) -> JobExit:
    """Explains a container's exit status, which reports death by a signal as a shell does."""
    signal_number = status - SIGNAL_STATUS_OFFSET
    if 1 <= signal_number <= HIGHEST_SIGNAL:
        return exit_from_status(-signal_number)
    return exit_from_status(status)


def out_of_memory(limit_bytes: int) -> JobExit:
    return JobExit(f"ran out of memory at its limit of {limit_bytes / BYTES_IN_GIB:.3g} GB; raise it with --memory")
