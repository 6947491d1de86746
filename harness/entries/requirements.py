"""Whether this Python has what an entry's `requirements.txt` asks for. A container installs it instead."""

import re
import shlex
import sys
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

from packaging.requirements import InvalidRequirement, Requirement

from harness.entries.entry import Entry
from harness.errors import InputError
from harness.events import warn

REQUIREMENTS = "requirements.txt"
# These say where pip looks, and not what it installs.
FINDS_PACKAGES = re.compile(r"-[if]\b|--(index-url|extra-index-url|no-index|find-links|trusted-host|pre|\w+-binary)\b")


def require_installed(entry: Entry) -> None:
    file, unmet, unchecked = entry.folder / REQUIREMENTS, [], []
    text = entry.files.get(REQUIREMENTS, b"").decode("utf-8-sig", errors="replace")
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*|\s--hash\b.*", "", line).strip()
        try:
            unmet += [lack] if line and not FINDS_PACKAGES.match(line) and (lack := _lack(Requirement(line))) else []
        except InvalidRequirement:
            unchecked.append(line)
    pip = [sys.executable, "-m", "pip", "install"]
    installer = pip if find_spec("pip") else ["uv", "pip", "install", "--python", sys.executable]
    command = shlex.join([*installer, "-r", str(file)])
    if unmet:
        raise InputError(f"{entry.source.name} needs {', '.join(unmet)}; run `{command}`, or use --backend docker")
    if unchecked:
        warn(f"{file}: {unchecked[0]!r} names no package, so it is not checked. `{command}` installs it.")


def _lack(wanted: Requirement) -> str | None:
    if wanted.marker and not wanted.marker.evaluate():
        return None
    try:
        found = version(wanted.name)
    except PackageNotFoundError:
        return f"{wanted} (not installed)"
    return None if wanted.specifier.contains(found, prereleases=True) else f"{wanted} (installed: {found})"
