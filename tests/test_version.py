import subprocess
import tomllib

import pytest

from harness import version
from harness.files import ROOT


def test_the_changelog_begins_with_this_version():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    headings = [line for line in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").splitlines() if line[:3] == "## "]
    assert headings[0] == f"## {declared}"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(version, "ROOT", tmp_path)
    (tmp_path / "harness").mkdir()
    (tmp_path / "harness/code.py").write_text("")
    return tmp_path


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], text=True)


def test_a_checkout_gives_its_commit_and_says_when_its_code_was_edited(checkout):
    git("init", "--quiet")
    git("add", "harness")
    git("commit", "--quiet", "--message", "Begin")
    head = git("rev-parse", "HEAD")[:12]
    (checkout / "leaderboard.md").write_text("A result is no change of the code.")
    assert version.commit.__wrapped__() == head
    (checkout / "harness/code.py").write_text("edited = True")
    assert version.commit.__wrapped__() == f"{head}-modified"


def test_a_copy_without_git_has_no_commit(checkout):
    assert version.commit.__wrapped__() is None
    assert version.cited("0.3.0", None) == "mvi-zoo 0.3.0"
