"""The `new` command."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.entries import entry_sources
from harness.errors import InputError

TEMPLATES = Path(__file__).parents[1] / "templates"


def scaffold(name: str, kind: str, *, package: bool = False) -> Path:
    """Returns the entry's folder: `zoo/NAME`, or one inside the new project `NAME`."""
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise InputError(f"{name!r}: an entry's name starts with a letter, and may have _ and - between its parts")
    module = f"mvi_zoo_{name.lower().replace('-', '_')}"
    top, folder = (Path(name), Path(name, module)) if package else (Path("zoo", name),) * 2
    if top.exists() or name in ["common", "entry", "containers", *(taken.name for taken in entry_sources())]:
        raise InputError(f"{name!r} is taken; choose another name")

    def copy(templates: Iterable[Path], target: Path) -> None:
        for template in filter(Path.is_file, templates):
            text = template.read_text(encoding="utf-8").replace("ENTRY_NAME", name).replace("PACKAGE_NAME", module)
            (target / template.name.replace("gitignore", ".gitignore")).write_text(text, encoding="utf-8")

    folder.mkdir(parents=True)
    copy((TEMPLATES / kind).iterdir(), folder)
    copy((TEMPLATES / "package" if package else TEMPLATES).iterdir(), top)
    if package:
        (folder / "__init__.py").touch()
    return folder
