"""The project's code as it was when a command began. Keys are made from this copy, and jobs run it."""

import ast
import importlib.metadata
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

from harness.files import ROOT, digest, file_digest

PACKAGES = ("harness", "zoo")
# Where a library's name differs from what it imports as, or its results rest on others.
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
SAFE_TO_FORK = {"harness", "zoo", "numpy", "scipy", "sklearn", "imblearn", "skops", "SimpleITK", "torch", "torchvision"}
SAFE_TO_FORK |= {"timm", "segmentation_models_pytorch", "statsmodels"}

Sources = Mapping[str, bytes]
"""Files by their relative path."""


@dataclass(frozen=True)
class Code:
    """What a step depends on, found from import statements without running them."""

    source: str
    """A digest of the project's modules that are reached."""
    imports: frozenset[str]
    """The top-level modules of the libraries that those import."""
    libraries: dict[str, str]
    """The version of each of these libraries."""


def read_sources(root: Path = ROOT) -> Sources:
    paths = (path for package in PACKAGES for path in sorted((root / package).rglob("*.py")) if path.is_file())
    named = {path.relative_to(root).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in named.items() if "/." not in name}  # not a cache or a .venv


def within(sources: Sources, *beginnings: str) -> Sources:
    return {path: text for path, text in sources.items() if path.startswith(beginnings)}


def step_code(sources: Sources, module: str, entry: Sources) -> Code:
    """The `entry`'s files are searched for imports; their own content is hashed elsewhere."""
    scripts = {PurePosixPath(path): text for path, text in entry.items() if path.endswith(".py")}
    pending = ["harness.execution.worker", module, *(name for own in scripts.values() for name in _imports(own, None))]
    modules: dict[str, str] = {}
    outside = set()
    while pending:
        name = pending.pop()
        top, parent, stem = name.partition(".")[0], name.rpartition(".")[0], name.replace(".", "/")
        if top not in PACKAGES:
            outside.add(top)
        elif parent and name not in modules:  # The top packages only offer the Python API.
            pending.append(parent)
            for path, package in ((f"{stem}.py", parent), (f"{stem}/__init__.py", name)):
                if path in sources:
                    modules[name] = file_digest(sources[path])
                    pending += _imports(sources[path], package)
    outside -= sys.stdlib_module_names | {part for path in scripts for part in (path.stem, path.parent.name)}
    # A library that is not installed is left to the job to report.
    versions = {name: version for name in sorted(distributions(outside)) if (version := _version(name))}
    return Code(digest(sorted(modules.items())), frozenset(outside), {"python": platform.python_version()} | versions)


def opening_imports(entry: Sources, start: str = "method.py") -> tuple[str, ...]:
    """What a fork server may import on behalf of an entry: the well-known modules with which its files begin.

    An import further down may depend on what the entry has done before it.
    """
    found, files = [], [start]
    for path in files:
        with suppress(SyntaxError):
            for node in takewhile(_is_opening, ast.parse(entry.get(path, b"")).body):
                for name in _imported(node, "own"):
                    if (own := f"{name.removeprefix('own.').partition('.')[0]}.py") in entry:
                        files += [own] * (own not in files)
                    elif name.partition(".")[0] in SAFE_TO_FORK:
                        found.append(name)
    return tuple(dict.fromkeys(found))


def _is_opening(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)


def distributions(modules: set[str]) -> set[str]:
    """The libraries behind these top-level modules."""
    names = {name for module in modules for name in DISTRIBUTIONS.get(module, (module,))}
    unknown = (name for name in modules if name not in DISTRIBUTIONS and not _version(name))
    return names | {found for name in unknown for found in _providers().get(name, ())}


@cache
def _imports(text: bytes, package: str | None) -> list[str]:
    try:
        return [name for node in _statements(ast.parse(text)) for name in _imported(node, package)]
    except SyntaxError:
        return []  # The job that loads the file reports it, and only that entry fails.


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """No import stands inside an expression, and those are most of a file."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from _statements(child)


def _imported(node: ast.AST, package: str | None) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        base = [package.rsplit(".", node.level - 1)[0]] if package and node.level else []
        yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


_providers = cache(importlib.metadata.packages_distributions)  # slow, so only for an unknown name
