"""The `doctor` command: what this machine has for GPUs, containers and Slurm."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import InputError
from harness.execution.containers.choice import ENGINES, open_engine
from harness.execution.containers.recipe import ImageRecipe
from harness.execution.gpus import Gpu, why_unfit
from harness.execution.hardware import Capacity, processor_name
from harness.execution.local import gpu_problem
from harness.execution.options import missing_slurm_commands
from harness.wording import count

PATIENCE_S = 5
# The wheels, the build stage and the image all exist for a moment.
GB_TO_BUILD = 20
NO_GPU = "none that nvidia-smi lists; networks train on the processor"


def findings() -> Iterator[tuple[str, str]]:
    machine = Capacity(jobs=None)
    gpus = machine.gpus
    yield "Processor", f"{processor_name()}, {count(machine.cores, 'core')}"
    yield "GPU", "; ".join(map(_describe, gpus)) or machine.driver_failure or NO_GPU
    if gpus:
        yield "Local", gpu_problem() or "torch can use the GPU"
    yield "Disk", f"{_free_gb(Path.cwd()):.0f} GB free here"
    recipe, usable = ImageRecipe.shared(), []
    for name in ENGINES:
        try:
            built, finding = _engine(name, recipe, gpus)
        except InputError as error:
            built, finding = False, str(error)
        usable += [name] * built
        yield name.capitalize(), finding
    yield "Slurm", "not installed; only --slurm needs it" if missing_slurm_commands() else "installed"
    yield "Backend", f"--backend auto uses {usable[0] if usable else 'local processes, which are not isolated'}"


def _describe(gpu: Gpu) -> str:
    return gpu.name + (f", driver {gpu.driver:g}" if gpu.driver else "")


def _engine(name: str, recipe: ImageRecipe, gpus: Sequence[Gpu]) -> tuple[bool, str]:
    engine = open_engine(name, PATIENCE_S)
    parts = [engine.describe()]
    if image := engine.find(recipe):
        parts.append(f"image {image.tag} is built")
        if gpus:
            parts.append(why_unfit(gpus, image.versions) or engine.gpu_problem(image) or "containers get the GPU")
    else:
        parts.append(f"no image yet: run `python -m harness build --backend {name}`")
        if (free := _free_gb(engine.storage())) < GB_TO_BUILD:
            parts.append(f"building it takes about {GB_TO_BUILD} GB, and {engine.storage()} has {free:.0f} GB free")
        parts += filter(None, (gpu.unfit_for(13) for gpu in gpus[:1]))
    return image is not None, "; ".join(parts)


def _free_gb(folder: Path) -> float:
    """Of the nearest folder that exists and may be looked at."""
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return shutil.disk_usage(nearest).free / 1e9
