"""Reads the project's code when a command begins, and finds the modules and libraries that a step depends on.

The tasks' keys are made from this copy of the code, and jobs run the same copy.
"""

import importlib.metadata
import platform
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from harness.execution.imports import all_imports, first_imports
from harness.files import ROOT, digest, file_digest

PACKAGES = ("harness", "zoo")
WORKER_MODULE = "harness.execution.worker"
# The installed packages behind a module. A module is listed if its package has another name, or if its results also
# depend on other packages.
DISTRIBUTIONS = {
    "imblearn": ("imbalanced-learn", "scikit-learn", "scipy"),
    "numba": ("numba", "llvmlite"),
    "pydicom": ("pydicom", "pylibjpeg", "pylibjpeg-openjpeg", "python-gdcm"),
    "pywt": ("PyWavelets",),
    "radiomics": ("pyradiomics-bhklab", "PyWavelets"),
    "segmentation_models_pytorch": ("segmentation-models-pytorch", "timm", "torchvision"),
    "skimage": ("scikit-image", "scipy"),
    "sklearn": ("scikit-learn", "scipy"),
    "umap": ("umap-learn", "numba"),
}
# These start no thread when they are imported. JAX and TensorFlow do, and would hang in a copy of the process.
SAFE_TO_FORK = {
    "harness",
    "imblearn",
    "numpy",
    "scipy",
    "segmentation_models_pytorch",
    "SimpleITK",
    "sklearn",
    "skops",
    "statsmodels",
    "timm",
    "torch",
    "torchvision",
    "zoo",
}
_ENTRY_PACKAGE = "this_entry"
"""A made-up package name for the entry's folder, from which the entry's relative imports start."""

Sources = Mapping[str, bytes]
"""Files by their relative path."""


@dataclass(frozen=True)
class StepDependencies:
    """What a step depends on, found from import statements without running them."""

    source: str
    """A digest of the project's modules that the step imports, directly or through other modules."""
    imports: frozenset[str]
    """The top-level modules of the libraries that this code imports."""
    libraries: dict[str, str]
    """The version of each of these libraries."""


def read_sources(root: Path = ROOT) -> Sources:
    """Every Python file of the project's packages."""
    sources = {}
    for package in PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            name = path.relative_to(root).as_posix()
            is_hidden = "/." in name  # as in a cache or a .venv
            if path.is_file() and not is_hidden:
                sources[name] = path.read_bytes()
    return sources


def sources_under(sources: Sources, *beginnings: str) -> Sources:
    """The files whose paths begin in one of these ways."""
    return {path: text for path, text in sources.items() if path.startswith(beginnings)}


def step_code(sources: Sources, module: str, entry: Sources) -> StepDependencies:
    """What a job depends on when it runs a step of this `module` with the `entry`'s files.

    The entry's files are only searched for imports. Their own content is hashed elsewhere.
    """
    entry_scripts = {PurePosixPath(path): text for path, text in entry.items() if path.endswith(".py")}
    imported_first = [WORKER_MODULE, module]
    for text in entry_scripts.values():
        imported_first += all_imports(text, None)
    digest_by_module, outside_modules = _follow_imports(imported_first, sources)

    entry_modules = {name for path in entry_scripts for name in (path.stem, path.parent.name)}
    library_modules = outside_modules - sys.stdlib_module_names - entry_modules
    versions = {"python": platform.python_version()}
    for library in sorted(distributions(library_modules)):
        if version := _installed_version(library):  # The job itself reports a missing library.
            versions[library] = version
    return StepDependencies(digest(sorted(digest_by_module.items())), frozenset(library_modules), versions)


def _follow_imports(names: Iterable[str], sources: Sources) -> tuple[dict[str, str], set[str]]:
    """The digest of each of the project's modules that these names lead to, and all other top-level modules."""
    digest_by_module: dict[str, str] = {}
    outside_modules = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        top_package = name.partition(".")[0]
        if top_package not in PACKAGES:
            outside_modules.add(top_package)
            continue
        parent = name.rpartition(".")[0]
        if not parent or name in digest_by_module:  # The top packages only offer the Python API.
            continue
        pending.append(parent)
        # The name is a module, a package, or neither: then it is something that its parent defines.
        stem = name.replace(".", "/")
        package_of_file = {f"{stem}.py": parent, f"{stem}/__init__.py": name}
        for path, package in package_of_file.items():
            if path in sources:
                digest_by_module[name] = file_digest(sources[path])
                pending += all_imports(sources[path], package)
    return digest_by_module, outside_modules


def opening_imports(entry: Sources) -> tuple[str, ...]:
    """The modules that a fork server may import for an entry: those in `SAFE_TO_FORK` at the very top of its files.

    An import further down is left out, since it may depend on what the entry has done before it.
    """
    safe_modules = []
    entry_files = ["method.py"]
    for path in entry_files:  # The list grows with each file of the entry that is imported.
        for name in first_imports(entry.get(path, b""), _ENTRY_PACKAGE):
            first_part = name.removeprefix(f"{_ENTRY_PACKAGE}.").partition(".")[0]
            file_name = f"{first_part}.py"
            if file_name not in entry:
                if name.partition(".")[0] in SAFE_TO_FORK:
                    safe_modules.append(name)
            elif file_name not in entry_files:
                entry_files.append(file_name)
    return tuple(dict.fromkeys(safe_modules))


def distributions(modules: set[str]) -> set[str]:
    """The names under which the libraries behind these top-level modules are installed."""
    names: set[str] = set()
    for module in modules:
        names.update(DISTRIBUTIONS.get(module, [module]))
        if module not in DISTRIBUTIONS and not _installed_version(module):
            names.update(_distributions_by_module().get(module, ()))
    return names


def _installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


@cache
def _distributions_by_module() -> Mapping[str, list[str]]:
    """The installed packages that provide each module.

    The search is slow, so it is used only for a module that no package is named after.
    """
    return importlib.metadata.packages_distributions()
