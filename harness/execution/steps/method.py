"""Loading an entry's code and giving it its context; shared by the steps that run entries."""

import importlib
import importlib.machinery
import importlib.util
import random
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from harness.contract import Context
from harness.execution.steps import Work


@cache
def load_method(folder: Path) -> ModuleType:
    """As a package of its own, so both `from . import helper` and `import helper` work."""
    folder = folder.resolve()  # A debugger knows files by their real path.
    name = f"entry_{len(sys.modules)}"
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    return importlib.import_module(f"{name}.method")


def make_context(work: Work, checkpoint_dir: Path | None = None) -> Context:
    """Also seeds the global generators, so an entry that forgets `context.seed` still repeats itself."""
    seed = work.spec["seed"]
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
    pretrained = {
        name.removeprefix("pretrained/"): p for name, p in work.files.items() if name.startswith("pretrained/")
    }
    return Context(
        settings=work.spec["settings"],
        seed=seed,
        device="cuda" if work.spec["gpu"] and gpu_name() else "cpu",
        threads=work.threads,
        pretrained=pretrained,
        checkpoint_dir=checkpoint_dir,
        progress=work.progress,
    )


def gpu_name() -> str | None:
    cuda = importlib.import_module("torch").cuda
    return cuda.get_device_name() if cuda.is_available() else None
