"""Writes docs/reference.md from the docstrings. Run: python scripts/reference.py"""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[1]
OPENING = """# Reference

These are the names that your own code may use. The page is made from their docstrings, by `scripts/reference.py`.
[Python and notebooks](python.md) and [Adding a method](new-method.md) show them in use.
"""
API = ("api.results", "api.model", "api.cohort", "commands.verify")
IMAGING = ("geometry", "regions", "diameter", "perturbation", "radiomics")


def reference() -> str:
    harness, zoo = (griffe.load(name, search_paths=[ROOT], allow_inspection=False) for name in ("harness", "zoo"))
    common = sorted(name for name in zoo["common"].modules if not name.startswith("_"))
    parts = [OPENING, "## `harness`\n", *(part for name in API for part in _members(harness[name]))]
    parts += ["## `harness.contract`\n", _words(harness["contract"]), *_members(harness["contract.types"])]
    for module in (*(harness[f"imaging.{name}"] for name in IMAGING), *(zoo[f"common.{name}"] for name in common)):
        parts += [f"## `{module.path}`\n", _words(module), *_members(module)]
    return "\n".join(filter(None, parts))


def _public(owner: griffe.Object) -> Iterator[griffe.Object]:
    for name, member in owner.members.items():
        if not member.is_alias and (name == "__call__" or not name.startswith("_")):
            yield member


def _members(module: griffe.Module) -> Iterator[str]:
    for member in _public(module):
        if member.docstring:
            yield f"### `{member.name}`\n"
            yield f"```python\n{_signature(member)}\n```\n" if member.is_function else ""
            yield _words(member)
            inner = (own for own in _public(member) if own.docstring or own.is_attribute)
            yield "".join(f"- `{_signature(own)}`{_beside(own)}\n" for own in inner) if member.is_class else ""


def _signature(member: griffe.Object) -> str:
    if not member.is_function:
        return member.name + (f": {member.annotation}" if member.annotation else "")
    return re.sub(r"\((self|cls)(, )?", "(", member.signature())


def _beside(member: griffe.Object) -> str:
    return f". {' '.join(member.docstring.value.split())}" if member.docstring else ""


def _words(member: griffe.Object) -> str:
    paragraphs = member.docstring.value.split("\n\n") if member.docstring else []
    return "\n".join(f"```pycon\n{own}\n```\n" if own.startswith(">>>") else f"{own}\n" for own in paragraphs)


if __name__ == "__main__":
    (ROOT / "docs" / "reference.md").write_text(reference(), encoding="utf-8")
