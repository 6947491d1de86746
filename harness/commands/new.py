"""The `new` command."""

import re
from pathlib import Path

from harness.entries import entry_folders
from harness.errors import InputError

TEMPLATES = Path(__file__).parents[1] / "templates"


def scaffold(name: str, kind: str) -> Path:
    folder = Path("zoo") / name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise InputError(f"{name!r}: an entry's name starts with a letter and holds letters, digits, _ and -")
    if folder.exists() or name in ["common", *(taken.name for taken in entry_folders())]:
        raise InputError(f"{name!r} is taken; choose another name")
    folder.mkdir(parents=True)
    for template in (*TEMPLATES.glob("*.*"), *(TEMPLATES / kind).glob("*.*")):
        text = template.read_text(encoding="utf-8").replace("ENTRY_NAME", name)
        (folder / template.name).write_text(text, encoding="utf-8")
    return folder
