"""Runs inside a build, Docker's or Apptainer's: installs the requirements beside it into a new environment."""

import argparse
import json
import platform
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions
from pathlib import Path

BUILD_FOLDER = Path(__file__).parent
SHARED_ENVIRONMENT = Path("/opt/shared")
"""It has the libraries that all entries share. An entry with a requirements.txt gets a second environment."""
OLDEST_PYTHON = (3, 11)


def site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))


def create_environment(environment: Path) -> None:
    is_shared = environment == SHARED_ENVIRONMENT
    venv.create(environment, symlinks=True, with_pip=is_shared)
    if not is_shared:
        # An entry sees the shared libraries, with pip, behind its own. It cannot change them.
        (site_packages(environment) / "shared.pth").write_text(f"{site_packages(SHARED_ENVIRONMENT)}\n")


def install_requirements(environment: Path) -> None:
    """Uses only the wheels beside this script, if the build has brought some. Exits if pip fails."""
    python = environment / "bin" / "python"
    command = [str(python), "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
    wheels = BUILD_FOLDER / "wheels"
    if wheels.is_dir():
        command += ["--no-index", "--find-links", str(wheels)]
    command += ["-r", str(BUILD_FOLDER / "requirements.txt")]
    if exit_status := subprocess.call(command):
        sys.exit(exit_status)


def record_versions(environment: Path) -> None:
    versions = {"python": platform.python_version()}
    for library in distributions(path=[str(site_packages(environment))]):
        versions[library.name] = library.version
    (environment / "versions.json").write_text(json.dumps(versions))


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"ERROR: the base image has Python {platform.python_version()}; jobs need 3.11 or later")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environment", type=Path, help="the folder to create")
    environment = parser.parse_args().environment

    create_environment(environment)
    install_requirements(environment)
    record_versions(environment)


if __name__ == "__main__":
    main()
