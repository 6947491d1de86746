"""Prints the installed versions of some libraries and of all they need, as a requirements file.

python containers/pin.py > containers/requirements.txt
python containers/pin.py numpy pydantic safetensors > small.txt
"""

import sys
from importlib.metadata import distribution

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

JOBS_IMPORT = [
    "imbalanced-learn",
    "joblib",
    "numba",
    "numpy",
    "psutil",
    "pydantic",
    "pyradiomics-bhklab",
    "PyWavelets",
    "safetensors",
    "scikit-learn",
    "scipy",
    "segmentation-models-pytorch",
    "SimpleITK",
    "skops",
    "statsmodels",
    "timm",
    "torch",
    "torchvision",
    "zstandard",
]


def pins(libraries: list[str]) -> list[str]:
    pending, seen = [Requirement(library) for library in libraries], set()
    while pending:
        wanted = pending.pop()
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in seen:
                seen.add(key)
                needs = map(Requirement, distribution(wanted.name).requires or ())
                pending += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return [f"{name}=={distribution(name).version}" for name in sorted({name for name, _ in seen})]


if __name__ == "__main__":
    print("# Written by containers/pin.py, for Python 3.11 on x86-64 Linux.")
    print(*pins(sys.argv[1:] or JOBS_IMPORT), sep="\n")
