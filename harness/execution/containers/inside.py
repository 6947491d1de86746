"""What a job finds inside its container, whichever engine runs it."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.execution.backend import Exit, exit_of, worker_command, worker_environment
from harness.execution.containers.recipe import Image
from harness.execution.job import Job, Resources

CODE, INPUTS, OUTPUTS = "/job/code", "/job/inputs", "/job/outputs"
COMPILED = "/job/compiled"
INIT = "harness/execution/containers/init.py"
# Not the other entries, and not harness.cohort, whose phantom generator knows the labels.
JOB_CODE = (
    *(f"harness/{module}.py" for module in ("__init__", "config", "errors", "files", "formula", "privacy", "problems")),
    *(f"harness/{package}/" for package in ("contract", "imaging", "stats", "steps", "studies/steps")),
    *(f"harness/execution/{module}.py" for module in ("__init__", "gpus", "hardware", "step", "worker")),
    *(INIT, "harness/studies/__init__.py", "zoo/__init__.py", "zoo/common/"),
)
# These choose numeric kernels, and so the last digits of a prediction.
NUMERIC_VARIABLES = ("OPENBLAS_", "NPY_", "MKL_CBWR", "MKL_ENABLE_", "ATEN_CPU_", "ONEDNN_", "DNNL_", "CUBLAS_")


@dataclass(frozen=True)
class Bind:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class CodeFolders:
    source: Path
    compiled: Path | None = None
    """Where the job may keep machine code for later jobs."""


def binds(job: Job, code: CodeFolders) -> list[Bind]:
    kept = [Bind(code.compiled, COMPILED, writable=True)] if code.compiled else []
    return [Bind(code.source, CODE), *kept, Bind(job.inputs, INPUTS), Bind(job.outputs, OUTPUTS, writable=True)]


def command(image: Image) -> list[str]:
    return worker_command(image.python, INPUTS, OUTPUTS)


def environment(resources: Resources, code: CodeFolders) -> dict[str, str]:
    numeric = {name: value for name, value in os.environ.items() if name.startswith(NUMERIC_VARIABLES)}
    kept = {"MVI_ZOO_COMPILED": COMPILED} if code.compiled else {}
    # torch asks for the user's name, and the image knows none for the caller's id.
    return numeric | kept | worker_environment(resources) | {"PYTHONPATH": CODE, "HOME": "/tmp", "USER": "job"}


def exit_from(status: int) -> Exit:
    """A container reports death by a signal as a shell does."""
    return exit_of(128 - status if 128 < status < 128 + 64 else status)


def out_of_memory(limit_bytes: int) -> Exit:
    return Exit(f"ran out of memory at its limit of {limit_bytes / 2**30:.3g} GB; raise it with --memory")
