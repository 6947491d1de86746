"""The `doctor` command: what this machine has for GPUs, containers and Slurm."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.execution.containers.choice import ENGINES, open_engine
from harness.execution.containers.engine import Engine
from harness.execution.containers.recipe import ImageRecipe
from harness.execution.gpus import Gpu, why_unfit
from harness.execution.hardware import Capacity, processor_name
from harness.execution.options import missing_slurm_commands
from harness.execution.processes.local import gpu_problem
from harness.wording import count

ENGINE_TIMEOUT_S = 5
GB_TO_BUILD = 20
"""The disk space that a build needs. The wheels, the build stage and the image all exist at once."""
DEFAULT_IMAGE_CUDA = 13
BYTES_IN_GB = 1e9
NO_GPU = "none that nvidia-smi lists; networks train on the processor"


class MachineFinding(NamedTuple):
    """What the machine has of one thing, such as "GPU" or "Docker"."""

    subject: str
    description: str


class _EngineState(NamedTuple):
    has_image: bool
    description: str


def findings(working_folder: Path = Path()) -> Iterator[MachineFinding]:
    """Gives each finding as soon as it is known, since asking a container engine can take seconds."""
    machine = Capacity(jobs=None)
    yield MachineFinding("Processor", f"{processor_name()}, {count(machine.cores, 'core')}")
    gpu_names = "; ".join(_describe_gpu(gpu) for gpu in machine.gpus)
    yield MachineFinding("GPU", gpu_names or machine.driver_failure or NO_GPU)
    if machine.gpus:
        yield MachineFinding("Local", gpu_problem() or "torch can use the GPU")
    yield MachineFinding("Disk", f"{_free_gb(working_folder.absolute()):.0f} GB free here")

    recipe = ImageRecipe.shared()
    engines_with_image = []
    for name in ENGINES:
        state = _engine_state(name, recipe, machine.gpus)
        if state.has_image:
            engines_with_image.append(name)
        yield MachineFinding(name.capitalize(), state.description)

    yield MachineFinding("Slurm", "not installed; only --slurm needs it" if missing_slurm_commands() else "installed")
    automatic_backend = engines_with_image[0] if engines_with_image else "local processes, which are not isolated"
    yield MachineFinding("Backend", f"--backend auto uses {automatic_backend}")


def _describe_gpu(gpu: Gpu) -> str:
    if gpu.driver:
        return f"{gpu.name}, driver {gpu.driver:g}"
    return gpu.name


def _engine_state(name: str, recipe: ImageRecipe, gpus: Sequence[Gpu]) -> _EngineState:
    try:
        engine = open_engine(name, ENGINE_TIMEOUT_S)
        remarks = [engine.describe()]
        image = engine.find(recipe)
        if image is None:
            remarks += _advice_on_building(name, engine, gpus)
        else:
            remarks.append(f"image {image.tag} is built")
        if image and gpus:
            remarks.append(why_unfit(gpus, image.versions) or engine.gpu_problem(image) or "containers get the GPU")
    except InputError as error:
        return _EngineState(has_image=False, description=str(error))
    return _EngineState(has_image=image is not None, description="; ".join(remarks))


def _advice_on_building(name: str, engine: Engine, gpus: Sequence[Gpu]) -> Iterator[str]:
    yield f"no image yet: run `mvi-zoo build --backend {name}`"
    free_gb = _free_gb(engine.storage())
    if free_gb < GB_TO_BUILD:
        yield f"building it takes about {GB_TO_BUILD} GB, and {engine.storage()} has {free_gb:.0f} GB free"
    why_gpu_is_unfit = gpus[0].unfit_for(DEFAULT_IMAGE_CUDA) if gpus else None
    if why_gpu_is_unfit:
        yield why_gpu_is_unfit


def _free_gb(folder: Path) -> float:
    """The free space on a folder's disk. The folder need not exist yet."""
    nearest_existing = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return shutil.disk_usage(nearest_existing).free / BYTES_IN_GB
