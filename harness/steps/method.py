"""Loading an entry's code and giving it its context; shared by the steps that run entries."""

import importlib
import importlib.machinery
import importlib.util
import random
import sys
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.contract import Context
from harness.contract.types import ENTRY_PACKAGE
from harness.execution.gpus import gpu_advice
from harness.execution.step import File, StepContext, Values
from harness.files import ROOT

_BYTES_IN_A_MB = 2**20

_checked_modules: set[str] = set()
"""The modules that `refuse_outside_code` skips: those imported before the entry, and those that have passed."""


class Method(Values):
    """An entry as a job gets it."""

    folder: File
    settings: dict[str, Any]
    seed: int
    pretrained: dict[str, File] = {}
    gpu: bool = False

    def load(self) -> ModuleType:
        """Imports the entry's `method.py`, unless it is already imported."""
        return _load_package(self.folder.path)

    def context(self, step_context: StepContext, checkpoint_dir: Path | None = None) -> Context:
        """Makes the entry's `Context`. It also seeds the global generators, in case the entry ignores the seed."""
        random.seed(self.seed)
        np.random.seed(self.seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)
        if self.gpu:
            _require_gpu()
        return Context(
            settings=self.settings,
            seed=self.seed,
            device="cuda" if self.gpu else "cpu",
            threads=step_context.threads,
            pretrained={name: file.path for name, file in self.pretrained.items()},
            checkpoint_dir=checkpoint_dir,
            progress=step_context.progress,
        )


@lru_cache(maxsize=1)
def _load_package(folder: Path) -> ModuleType:
    """Imports an entry's folder as a package, so that both `from . import helper` and `import helper` work."""
    earlier_entry_modules = [name for name in sys.modules if name.partition(".")[0] == ENTRY_PACKAGE]
    for name in earlier_entry_modules:
        del sys.modules[name]  # Only a debugger's process loads one entry after another.
    _checked_modules.update(sys.modules)

    folder = folder.resolve()  # A debugger knows files by their real path.
    spec = importlib.machinery.ModuleSpec(ENTRY_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[ENTRY_PACKAGE] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    return importlib.import_module(f"{ENTRY_PACKAGE}.method")


def refuse_outside_code(entry_folder: Path) -> None:
    """Raises `ImportError` if the entry has imported code that is neither installed nor in its own folder.

    Such code is not part of a task's cache key, so an outdated result would be reused after the code was edited.
    """
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    covered_folders = (entry_folder.resolve(), ROOT / "harness", ROOT / "zoo", standard_library)
    for name in sorted(sys.modules.keys() - _checked_modules):
        file = _module_file(name)
        is_generated_by_torch = name.startswith("_remote_module")  # It lies in a temporary folder.
        if file and not (is_generated_by_torch or _is_installed(file) or _lies_in(file, covered_folders)):
            raise ImportError(
                f"the module {name!r} is neither installed nor in the entry's folder, so a change to it would go "
                "unnoticed; move or link it into the folder"
            )
        _checked_modules.add(name)


def _module_file(name: str) -> Path | None:
    """Gives the file of an imported module, if it has one. Reading `__dict__` runs no code of the module."""
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    if isinstance(file, str) and Path(file).is_file():
        return Path(file)
    return None


def _is_installed(file: Path) -> bool:
    return "site-packages" in file.parts or "dist-packages" in file.parts


def _lies_in(file: Path, folders: Sequence[Path]) -> bool:
    """Whether the file, or the one that it links to, is in one of the folders."""
    real_file = file.resolve()
    return any(file.is_relative_to(folder) or real_file.is_relative_to(folder) for folder in folders)


def _require_gpu() -> None:
    """Raises unless torch can use the GPU.

    A job never falls back on the processor, since that result would be cached as the GPU's.
    """
    torch = importlib.import_module("torch")
    try:
        torch.zeros(1, device="cuda").add_(1).item()
    except (AssertionError, RuntimeError) as error:  # A torch without CUDA raises `AssertionError`.
        raise RuntimeError(
            f"this job was given a GPU, but its torch (CUDA version: {torch.version.cuda or 'none'}) cannot use it. "
            f"{gpu_advice()}. torch said: {error}"
        ) from error


def gpu_name() -> str:
    return importlib.import_module("torch").cuda.get_device_name()


def peak_gpu_memory_mb() -> float:
    """Gives the largest amount of GPU memory that this job's torch has held."""
    return importlib.import_module("torch").cuda.max_memory_reserved() / _BYTES_IN_A_MB
