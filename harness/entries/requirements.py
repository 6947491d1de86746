"""Checks that this Python has the libraries in an entry's `requirements.txt`. A container installs them itself."""

import re
import shlex
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from harness.entries.entry import Entry
from harness.errors import InputError
from harness.events import warn
from harness.problems import Problem

LIBRARY_NOT_INSTALLED = "library not installed"

REQUIREMENTS = "requirements.txt"
_LINE_CONTINUATION = re.compile(r"\\\r?\n")
_COMMENT_OR_HASH = re.compile(r"(^|\s)#.*|\s--hash\b.*")
_INDEX_OPTION = re.compile(r"-[if]\b|--(index-url|extra-index-url|no-index|find-links|trusted-host|pre|\w+-binary)\b")
"""These options say where pip looks, and not what it installs."""


def require_installed(entry: Entry) -> None:
    """Raises `InputError`, with the command to run, unless every library that the entry asks for is installed."""
    unmet = []
    unchecked_lines = []
    for line in _requirement_lines(entry.files.get(REQUIREMENTS, b"")):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # such as a bare URL or folder
            unchecked_lines.append(line)
            continue
        if description := _describe_if_unmet(requirement):
            unmet.append(description)

    file = entry.folder / REQUIREMENTS
    command = _install_command(file)
    if unmet:
        message = f"{entry.source.name} needs {', '.join(unmet)}; run `{command}`, or use --backend docker"
        raise InputError(Problem(LIBRARY_NOT_INSTALLED, message, file=file))
    if unchecked_lines:
        warn(f"{file}: {unchecked_lines[0]!r} names no package, so it is not checked. `{command}` installs it.")


def _requirement_lines(content: bytes) -> Iterator[str]:
    """The lines that ask for something to be installed, without comments and hashes. Continued lines are joined."""
    text = content.decode("utf-8-sig", errors="replace")
    for whole_line in _LINE_CONTINUATION.sub(" ", text).splitlines():
        line = _COMMENT_OR_HASH.sub("", whole_line).strip()
        if line and not _INDEX_OPTION.match(line):
            yield line


def _describe_if_unmet(requirement: Requirement) -> str | None:
    """A text such as `numpy>=2 (installed: 1.26)`. It is None if the requirement is met, or does not apply here."""
    is_for_another_system = requirement.marker is not None and not requirement.marker.evaluate()
    if is_for_another_system:
        return None
    try:
        installed_version = version(requirement.name)
    except PackageNotFoundError:
        return f"{requirement} (not installed)"
    if requirement.specifier.contains(installed_version, prereleases=True):
        return None
    return f"{requirement} (installed: {installed_version})"


def _install_command(requirements_file: Path) -> str:
    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    else:  # uv makes environments without pip.
        installer = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, "-r", str(requirements_file)])
