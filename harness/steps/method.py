"""Loading an entry's code and giving it its context; shared by the steps that run entries."""

import importlib
import importlib.machinery
import importlib.util
import random
import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.contract import Context
from harness.contract.types import ENTRY_PACKAGE
from harness.execution.gpus import advice
from harness.execution.step import File, Values, Work
from harness.files import ROOT

_accounted_for: set[str] = set()


class Method(Values):
    """An entry as a job gets it."""

    folder: File
    settings: dict[str, Any]
    seed: int
    pretrained: dict[str, File] = {}
    gpu: bool = False

    def load(self) -> ModuleType:
        return _load_package(self.folder.path)

    def context(self, work: Work, checkpoint_dir: Path | None = None) -> Context:
        """Also seeds the global generators, so an entry that forgets `context.seed` still repeats itself."""
        random.seed(self.seed)
        np.random.seed(self.seed)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)
        if self.gpu:
            _require_gpu()
        device = "cuda" if self.gpu else "cpu"
        pretrained = {name: file.path for name, file in self.pretrained.items()}
        return Context(self.settings, self.seed, device, work.threads, pretrained, checkpoint_dir, work.progress)


@lru_cache(maxsize=1)
def _load_package(folder: Path) -> ModuleType:
    """As a package of its own, so both `from . import helper` and `import helper` work."""
    for name in [name for name in sys.modules if name.partition(".")[0] == ENTRY_PACKAGE]:
        del sys.modules[name]  # Only a debugger's process loads one entry after another.
    _accounted_for.update(sys.modules)
    folder = folder.resolve()  # A debugger knows files by their real path.
    spec = importlib.machinery.ModuleSpec(ENTRY_PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[ENTRY_PACKAGE] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    return importlib.import_module(f"{ENTRY_PACKAGE}.method")


def refuse_outside_code(folder: Path) -> None:
    """A task's key cannot cover code that lies elsewhere, so editing it would leave a stale result standing."""
    covered = (folder.resolve(), ROOT / "harness", ROOT / "zoo", Path(sysconfig.get_path("stdlib")).resolve())
    for name in sorted(sys.modules.keys() - _accounted_for):
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        # torch generates `_remote_module…` in a temporary folder.
        if isinstance(file, str) and Path(file).is_file() and not name.startswith("_remote_module"):
            installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
            inside = any(path.is_relative_to(top) for path in (Path(file), Path(file).resolve()) for top in covered)
            if not (installed or inside):
                raise ImportError(
                    f"the module {name!r} is neither installed nor in the entry's folder, so a change to it would go "
                    "unnoticed; move or link it into the folder"
                )
        _accounted_for.add(name)


def _require_gpu() -> None:
    """A job never falls back on the processor, whose result would be cached as the GPU's."""
    torch = importlib.import_module("torch")
    try:
        torch.zeros(1, device="cuda").add_(1).item()
    except (AssertionError, RuntimeError) as error:  # A torch without CUDA raises the first.
        raise RuntimeError(
            f"this job was given a GPU, but its torch (CUDA version: {torch.version.cuda or 'none'}) cannot use it. "
            f"{advice()}. torch said: {error}"
        ) from error


def gpu_used() -> tuple[str, float]:
    """Its name, and the most of its memory that this job's torch has held, in MB."""
    cuda = importlib.import_module("torch").cuda
    return cuda.get_device_name(), cuda.max_memory_reserved() / 2**20
