"""This machine's GPUs as the driver lists them, and what they need to be of use."""

import math
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

WSL_TOOLS = "/usr/lib/wsl/lib"
"""Where Windows puts nvidia-smi. It is not on the PATH of a login through ssh."""
PATIENCE_S = 120
"""nvidia-smi can take seconds to wake each card. With a broken driver, it never answers."""
BLACKWELL = 10.0
"""The lowest compute capability of those cards, such as the B200. That of the RTX 50 series is 12.0."""
FIRST_CUDA_FOR_BLACKWELL = (12, 8)


@dataclass(frozen=True)
class CudaBuild:
    """What one of the two builds of torch that we name can run on. Cards are known by their compute capability."""

    oldest_driver: int
    oldest_card: float
    too_new_from: float = math.inf


BUILDS = {13: CudaBuild(580, 7.5), 12: CudaBuild(525, 5.0, too_new_from=BLACKWELL)}
HOW_TO_GET = {
    13: "`build --cuda 13` for containers, else `pip install --upgrade torch torchvision`",
    12: "`build --cuda 12` for containers, else torch 2.7.1 with torchvision 0.22.1",
}


class DriverFailure(Exception):
    """nvidia-smi is installed, so there is probably a GPU, but it lists none."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"nvidia-smi failed ({reason}), so no GPU can be used. "
            "Restart the computer if its NVIDIA driver was updated, or else install that driver again"
        )


@dataclass(frozen=True)
class Gpu:
    id: str
    """For CUDA_VISIBLE_DEVICES. A UUID, since Slurm and Docker each number the GPUs in their own way."""
    name: str = "NVIDIA GPU"
    free_gb: float | None = None
    """When the command began. The driver does not tell it for every card."""
    driver: float | None = None
    capability: float | None = None
    is_shareable: bool = False

    def unfit_for(self, cuda: int | None) -> str | None:
        if cuda is None:
            return None
        build = BUILDS[cuda]
        if self.capability and self.capability >= build.too_new_from:
            return f"the {self.name} is too new for this torch with CUDA {cuda}. {self.advice()}"
        if self.capability and self.capability < build.oldest_card:
            return f"the {self.name} is too old for CUDA {cuda}. {self.advice()}"
        if self.driver and self.driver < build.oldest_driver:
            return (
                f"the driver of the {self.name} has version {self.driver:g}, too old for CUDA {cuda}. {self.advice()}"
            )
        return None

    def advice(self) -> str:
        """It names only those builds of torch that can run on this card."""
        choices = [
            f"CUDA {cuda} with the NVIDIA driver {build.oldest_driver} or later ({HOW_TO_GET[cuda]})"
            for cuda, build in BUILDS.items()
            if self.capability is None or build.oldest_card <= self.capability < build.too_new_from
        ]
        if not choices:
            return "No torch that mvi-zoo supports runs on this card"
        if self.capability is None:
            return f"Use {', or, on a card from before the Blackwell (RTX 50) series, '.join(choices)}"
        return f"This card needs {', or '.join(choices)}"


def advice() -> str:
    """What to install where torch cannot use the GPU that it was given, which is the first visible one."""
    try:
        gpus = visible_gpus()
    except DriverFailure as failure:
        return str(failure)
    return next(iter(gpus), Gpu("")).advice()


def cuda_version(libraries: Collection[str]) -> int | None:
    """That of torch, which brings a cuDNN to match."""
    names = {name.replace("_", "-") for name in libraries}
    return next((cuda for cuda in BUILDS if f"nvidia-cudnn-cu{cuda}" in names), None)


def why_unfit(gpus: Sequence[Gpu], libraries: Mapping[str, str]) -> str | None:
    """For the torch among these libraries, which come with their versions."""
    versions = {name.replace("_", "-"): version for name, version in libraries.items()}
    runtime = versions.get("nvidia-cuda-runtime-cu12", "0")
    if tuple(map(int, runtime.split(".")[:2])) >= FIRST_CUDA_FOR_BLACKWELL:
        return None  # A build of the user's own, for other cards than ours. Each job still tests its GPU.
    return next(filter(None, (gpu.unfit_for(cuda_version(libraries)) for gpu in gpus)), None)


def visible_gpus() -> tuple[Gpu, ...]:
    """Asks the driver, since torch is slow to import. Raises `DriverFailure`."""
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=WSL_TOOLS)
    allowed = _allowed_names()
    if not program or allowed == []:
        return ()
    listed = _listed_gpus(program)
    if allowed is None:
        return tuple(listed)
    return tuple(  # The driver does not list a part of a GPU (MIG) here.
        next((gpu for index, gpu in enumerate(listed) if name == str(index) or gpu.id.startswith(name)), Gpu(name))
        for name in allowed
    )


def _allowed_names() -> list[str] | None:
    """None where all GPUs may be used."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    return [name.strip() for name in allowed.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]


def _listed_gpus(program: str) -> list[Gpu]:
    answer = _ask(program, "uuid,name,memory.free,driver_version,compute_mode")
    rows = [row for row in answer if row.startswith("GPU-")]
    if not rows:
        raise DriverFailure(" ".join(answer) or "it lists no GPU")
    try:
        capabilities = _ask(program, "compute_cap")[: len(rows)]
    except DriverFailure:  # Old drivers do not know this field.
        capabilities = []
    return [_gpu(capability, *row.split(", ")) for row, capability in zip_longest(rows, capabilities, fillvalue="")]


def _gpu(capability: str, uuid: str, name: str = "", free_mb: str = "", driver: str = "", mode: str = "") -> Gpu:
    free = 0 if mode == "Prohibited" else _number(free_mb)
    return Gpu(
        id=uuid,
        name=name or Gpu.name,
        free_gb=None if free is None else free / 1024,
        driver=_number(driver.partition(".")[0]),
        capability=_number(capability),
        is_shareable=mode == "Default",
    )


def _number(text: str) -> float | None:
    return float(text) if text.replace(".", "", 1).isdecimal() else None


def _ask(program: str, fields: str) -> list[str]:
    query = [program, f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=PATIENCE_S, check=True)
    except subprocess.CalledProcessError as error:
        said = " ".join(f"{error.stdout} {error.stderr}".split())
        raise DriverFailure(said or f"exit code {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise DriverFailure(f"no answer within {PATIENCE_S} seconds") from None
    except OSError as error:
        raise DriverFailure(str(error)) from None
    return answer.stdout.splitlines()
