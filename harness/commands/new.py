"""The `new` command: a working entry, copied from a template, for its author to edit."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness.entries import entry_sources
from harness.errors import InputError

TEMPLATES = Path(__file__).parents[1] / "templates"
ALLOWED_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?")
"""An entry's name must also be valid as the name of a pip package."""
RESERVED_NAMES = ("common", "entry", "containers")


def scaffold(name: str, kind: str, *, package: bool = False, working_folder: Path = Path()) -> Path:
    """Creates an entry from the template `kind`, and returns its folder.

    That is `zoo/NAME` or, with `package`, a folder inside the new pip project `NAME`.
    """
    if not ALLOWED_NAME.fullmatch(name):
        raise InputError(f"{name!r}: an entry's name starts with a letter, and may have _ and - between its parts")
    module = f"mvi_zoo_{name.lower().replace('-', '_')}"
    project_folder = working_folder / name if package else working_folder / "zoo" / name
    entry_folder = project_folder / module if package else project_folder
    taken_names = [*RESERVED_NAMES, *(source.name for source in entry_sources(working_folder))]
    if project_folder.exists() or name in taken_names:
        raise InputError(f"{name!r} is taken; choose another name")

    placeholders = {"ENTRY_NAME": name, "PACKAGE_NAME": module}
    entry_folder.mkdir(parents=True)
    _copy_templates(TEMPLATES / kind, entry_folder, placeholders)
    if package:
        _copy_templates(TEMPLATES / "package", project_folder, placeholders)
        (entry_folder / "__init__.py").touch()
    else:
        _copy_templates(TEMPLATES, entry_folder, placeholders)  # train.py and eval.py
    return entry_folder


def _copy_templates(source: Path, target: Path, placeholders: Mapping[str, str]) -> None:
    """Copies the files that lie directly in `source`, with each placeholder filled in."""
    for template in source.iterdir():
        if not template.is_file():
            continue
        text = template.read_text(encoding="utf-8")
        for placeholder, value in placeholders.items():
            text = text.replace(placeholder, value)
        # The template is stored without the dot, or git would apply it to this repository.
        file_name = template.name.replace("gitignore", ".gitignore")
        (target / file_name).write_text(text, encoding="utf-8")
