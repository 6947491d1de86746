"""This machine's GPUs as the driver lists them, and what they need to be of use."""

import math
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

WSL_TOOLS = "/usr/lib/wsl/lib"
"""The folder of nvidia-smi under Windows (WSL). It is not on the PATH of a login through ssh."""
TIMEOUT_S = 120
"""nvidia-smi can take seconds to wake each card. With a broken driver, it never answers."""
BLACKWELL = 10.0
"""The lowest compute capability of a Blackwell card, such as the B200. The RTX 50 series has 12.0."""
FIRST_CUDA_FOR_BLACKWELL = (12, 8)
MIB_IN_GIB = 1024
NAMES_FOR_NO_GPU = ("", "-1", "NoDevFiles")
"""The values of CUDA_VISIBLE_DEVICES which mean that no GPU may be used."""


@dataclass(frozen=True)
class CudaBuild:
    """The drivers and cards that a build of torch runs on. A card is given as its compute capability."""

    oldest_driver: int
    """The lowest major version of NVIDIA's driver."""
    oldest_card: float
    too_new_from: float = math.inf

    def runs_on(self, capability: float) -> bool:
        return self.oldest_card <= capability < self.too_new_from


BUILDS = {13: CudaBuild(580, 7.5), 12: CudaBuild(525, 5.0, too_new_from=BLACKWELL)}
"""The supported builds of torch, by their major version of CUDA."""
INSTALL_ADVICE = {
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
    """One GPU, as nvidia-smi describes it. What the driver does not tell is None."""

    id: str
    """The value for CUDA_VISIBLE_DEVICES.

    It is a UUID, since Slurm and Docker each number the GPUs in their own way.
    """
    name: str = "NVIDIA GPU"
    free_gb: float | None = None
    """Its free memory when the command began. The driver does not report this for every card."""
    driver: float | None = None
    """The major version of its driver."""
    capability: float | None = None
    """Its compute capability."""
    is_shareable: bool = False
    """Whether its compute mode lets several processes use it at once."""

    def unfit_for(self, cuda: int | None) -> str | None:
        """Why a torch for this major version of CUDA cannot use the card, with advice. None if it can."""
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
        """What to install for this card. It names only those builds of torch that can run on it."""
        choices = []
        for cuda, build in BUILDS.items():
            if self.capability is None or build.runs_on(self.capability):
                choices.append(
                    f"CUDA {cuda} with the NVIDIA driver {build.oldest_driver} or later ({INSTALL_ADVICE[cuda]})"
                )
        if not choices:
            return "No torch that mvi-zoo supports runs on this card"
        if self.capability is None:
            return "Use " + ", or, on a card from before the Blackwell (RTX 50) series, ".join(choices)
        return "This card needs " + ", or ".join(choices)


def gpu_advice() -> str:
    """What to install where torch cannot use the GPU that it was given, which is the first visible one."""
    try:
        gpus = visible_gpus()
    except DriverFailure as failure:
        return str(failure)
    gpu = gpus[0] if gpus else Gpu(id="")
    return gpu.advice()


def cuda_version(libraries: Collection[str]) -> int | None:
    """The major version of CUDA that the torch among these libraries was built for.

    It is read from the name of the cuDNN package that is installed with torch.
    """
    names = {name.replace("_", "-") for name in libraries}
    for cuda in BUILDS:
        if f"nvidia-cudnn-cu{cuda}" in names:
            return cuda
    return None


def why_unfit(gpus: Sequence[Gpu], libraries: Mapping[str, str]) -> str | None:
    """Why the torch among these libraries, which are given with their versions, cannot use one of the GPUs."""
    versions = {name.replace("_", "-"): version for name, version in libraries.items()}
    runtime = versions.get("nvidia-cuda-runtime-cu12", "0")
    major_and_minor = tuple(int(part) for part in runtime.split(".")[:2])
    if major_and_minor >= FIRST_CUDA_FOR_BLACKWELL:
        return None  # `BUILDS` does not describe this build, which is the user's own. Each job still tests its GPU.
    for gpu in gpus:
        if reason := gpu.unfit_for(cuda_version(libraries)):
            return reason
    return None


def visible_gpus() -> tuple[Gpu, ...]:
    """The GPUs that this process may use. It asks the driver, since torch is slow to import. Raises `DriverFailure`."""
    nvidia_smi = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=WSL_TOOLS)
    allowed_names = _allowed_names()
    if not nvidia_smi or allowed_names == []:
        return ()
    all_gpus = _listed_gpus(nvidia_smi)
    if allowed_names is None:
        return tuple(all_gpus)
    return tuple(_gpu_called(name, all_gpus) for name in allowed_names)


def _allowed_names() -> list[str] | None:
    """The numbers or UUIDs in CUDA_VISIBLE_DEVICES. None where it is not set, so that all GPUs may be used."""
    variable = os.environ.get("CUDA_VISIBLE_DEVICES")
    if variable is None:
        return None
    names = [name.strip() for name in variable.split(",")]
    return [name for name in names if name not in NAMES_FOR_NO_GPU]


def _gpu_called(name: str, all_gpus: Sequence[Gpu]) -> Gpu:
    """The GPU whose number is `name`, or whose UUID begins with `name`."""
    for number, gpu in enumerate(all_gpus):
        if name == str(number) or gpu.id.startswith(name):
            return gpu
    return Gpu(id=name)  # The driver does not list a part of a GPU (MIG) here.


def _listed_gpus(nvidia_smi: str) -> list[Gpu]:
    lines = _query(nvidia_smi, "uuid,name,memory.free,driver_version,compute_mode")
    gpu_lines = [line for line in lines if line.startswith("GPU-")]
    if not gpu_lines:
        raise DriverFailure(" ".join(lines) or "it lists no GPU")
    try:
        capabilities = _query(nvidia_smi, "compute_cap")[: len(gpu_lines)]
    except DriverFailure:  # Old drivers do not know this field.
        capabilities = []
    gpus = []
    for line, capability in zip_longest(gpu_lines, capabilities, fillvalue=""):
        gpus.append(_parse_gpu(capability, *line.split(", ")))
    return gpus


def _parse_gpu(capability: str, uuid: str, name: str = "", free: str = "", driver: str = "", mode: str = "") -> Gpu:
    """Makes a `Gpu` from the texts that nvidia-smi prints for one card."""
    free_mib = 0 if mode == "Prohibited" else _number_or_none(free)
    return Gpu(
        id=uuid,
        name=name or Gpu.name,
        free_gb=None if free_mib is None else free_mib / MIB_IN_GIB,
        driver=_number_or_none(driver.partition(".")[0]),
        capability=_number_or_none(capability),
        is_shareable=mode == "Default",
    )


def _number_or_none(text: str) -> float | None:
    """The number in a text. It is None for words such as `[N/A]`, which nvidia-smi writes for an unknown value."""
    return float(text) if text.replace(".", "", 1).isdecimal() else None


def _query(nvidia_smi: str, fields: str) -> list[str]:
    """The lines that nvidia-smi prints for these fields, one for each GPU."""
    command = [nvidia_smi, f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        finished = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_S, check=True
        )
    except subprocess.CalledProcessError as error:
        output = " ".join(f"{error.stdout} {error.stderr}".split())
        raise DriverFailure(output or f"exit code {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise DriverFailure(f"no answer within {TIMEOUT_S} seconds") from None
    except OSError as error:
        raise DriverFailure(str(error)) from None
    return finished.stdout.splitlines()
