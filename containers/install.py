"""Runs inside a build, Docker's or Apptainer's: installs the requirements beside it into a new environment."""

import json
import platform
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions
from pathlib import Path

BUILD = Path(__file__).parent
SHARED = Path("/opt/shared")


def packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))


def install(target: Path) -> None:
    venv.create(target, symlinks=True, with_pip=target == SHARED)
    if target != SHARED:  # An entry sees the shared libraries behind its own, and cannot change them.
        (packages(target) / "shared.pth").write_text(f"{packages(SHARED)}\n")
    pip = [target / "bin/python", "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
    if (BUILD / "wheels").is_dir():
        pip += ["--no-index", "--find-links", BUILD / "wheels"]
    if status := subprocess.call([*pip, "-r", BUILD / "requirements.txt"]):
        sys.exit(status)
    versions = {library.name: library.version for library in distributions(path=[str(packages(target))])}
    (target / "versions.json").write_text(json.dumps({"python": platform.python_version(), **versions}))


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"ERROR: the base image has Python {platform.python_version()}; jobs need 3.11 or later")
    install(Path(sys.argv[1]))
