"""Loading an entry's code and giving it its context; shared by the steps that run entries."""

import importlib
import importlib.machinery
import importlib.util
import random
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from harness.contract import Context
from harness.execution.steps import Work

_accounted_for: set[str] = set()


@cache
def load_method(folder: Path) -> ModuleType:
    """As a package of its own, so both `from . import helper` and `import helper` work."""
    _accounted_for.update(sys.modules)
    folder = folder.resolve()  # A debugger knows files by their real path.
    name = f"entry_{len(sys.modules)}"
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    return importlib.import_module(f"{name}.method")


def refuse_outside_code(folder: Path) -> None:
    """A task's key cannot cover code that lies elsewhere, so editing it would leave a stale result standing."""
    project = Path(__file__).resolve().parents[3]
    covered = (folder.resolve(), project / "harness", project / "zoo", Path(sysconfig.get_path("stdlib")).resolve())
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
