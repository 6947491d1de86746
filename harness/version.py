"""Finds the version and commit of this mvi-zoo, for results and manuscripts to cite."""

import json
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata

from harness.files import ROOT

COMMIT_CHARACTERS = 12
MODIFIED = "-modified"
"""This is appended to the commit if the checkout's code has uncommitted changes."""


def release() -> str:
    """The version of the installed package, such as "0.3.0"."""
    return metadata.version("mvi-zoo")


@cache
def commit() -> str | None:
    """The commit of this code. It is known in a git checkout, and after installing from a git address."""
    if (ROOT / ".git").exists():
        return _commit_of_checkout()
    origin = json.loads(metadata.distribution("mvi-zoo").read_text("direct_url.json") or "{}")  # PEP 610
    installed_commit = origin.get("vcs_info", {}).get("commit_id")
    return installed_commit[:COMMIT_CHARACTERS] if installed_commit else None


def cited(version: str, at_commit: str | None) -> str:
    """Gives the text by which to cite a version, such as "mvi-zoo 0.3.0 (commit 1f0c9e2ab4d7)"."""
    return f"mvi-zoo {version} (commit {at_commit})" if at_commit else f"mvi-zoo {version}"


def _commit_of_checkout() -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):  # Git may be absent, or refuse another user's checkout.
        head = _git("rev-parse", "HEAD")[:COMMIT_CHARACTERS]
        edits = _git("status", "--porcelain", "--untracked-files=no", "--", "harness", "zoo")
        return head + MODIFIED if edits else head
    return None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(ROOT), *arguments]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
