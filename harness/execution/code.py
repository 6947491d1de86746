"""What a piece of code depends on, found from its import statements without running it."""

import ast
import importlib.metadata
import platform
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.files import digest, file_digest

ROOT = Path(__file__).resolve().parents[2]
"""The folder that holds the `harness` and `zoo` packages."""

# Where a library's name differs from what it imports as, or its results rest on others.
DISTRIBUTIONS = {
    "imblearn": ("imbalanced-learn", "scikit-learn", "scipy"),
    "pydicom": ("pydicom", "pylibjpeg", "pylibjpeg-openjpeg", "python-gdcm"),
    "pywt": ("PyWavelets",),
    "radiomics": ("pyradiomics-bhklab", "PyWavelets"),
    "segmentation_models_pytorch": ("segmentation-models-pytorch", "timm", "torchvision"),
    "skimage": ("scikit-image", "scipy"),
    "sklearn": ("scikit-learn", "scipy"),
    "umap": ("umap-learn", "numba"),
}


@dataclass(frozen=True)
class Code:
    source: str
    """A digest of the project's modules that are reached."""
    libraries: dict[str, str]
    """The installed version of each library that is imported."""
    imports: frozenset[str] = frozenset()
    """Their top-level modules."""


def step_code(step: str, extra_files: Iterable[Path] = ()) -> Code:
    """`extra_files` (an entry's) are searched for imports; their own content is hashed elsewhere."""
    pending = ["harness.execution.worker", f"harness.execution.steps.{step}"]
    extra_files = list(extra_files)
    own = {part for path in extra_files for part in (path.stem, path.parent.name)}
    pending += [name for path in extra_files for name in _imports(path, package=None)]
    modules: dict[str, str] = {}
    outside = set()
    while pending:
        name = pending.pop()
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if top not in ("harness", "zoo"):
            outside.add(top)
        elif parent and name not in modules:  # The top packages only offer the Python API.
            pending.append(parent)
            if path := _module_file(name):
                modules[name] = file_digest(path)
                pending += _imports(path, package=name if path.name == "__init__.py" else parent)
    outside -= sys.stdlib_module_names | own
    return Code(digest(sorted(modules.items())), _versions(outside), frozenset(outside))


@cache
def shared_code_digest() -> str:
    """Of all that an entry may import."""
    folders = (ROOT / "zoo" / "common", ROOT / "harness" / "imaging", ROOT / "harness" / "contract")
    return digest([file_digest(path) for folder in folders for path in sorted(folder.rglob("*.py"))])


def _module_file(name: str) -> Path | None:
    stem = ROOT.joinpath(*name.split("."))
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


def _imports(path: Path, package: str | None) -> Iterator[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:
        return  # The job that loads the file reports it, and only that entry fails.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = [package.rsplit(".", node.level - 1)[0]] if package and node.level else []
            module = ".".join(filter(None, [*base, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def distributions(modules: set[str]) -> set[str]:
    """The libraries behind these top-level modules."""
    names = {name for module in modules for name in DISTRIBUTIONS.get(module, (module,))}
    return names | {found for name in names if not _version(name) for found in _providers().get(name, ())}


def _versions(modules: set[str]) -> dict[str, str]:
    """A library that is not installed is left to the job to report."""
    names = distributions(modules)
    return {"python": platform.python_version()} | {name: v for name in sorted(names) if (v := _version(name))}


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


_providers = cache(importlib.metadata.packages_distributions)  # slow, so only for an unknown name
