"""Writes docs/reference.md from the docstrings. Run: python scripts/reference.py"""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).resolve().parents[1]
OPENING = """# Reference

These are the names that your own code may use. The page is made from their docstrings, by `scripts/reference.py`.
[Python and notebooks](python.md) and [Methods](methods.md) show them in use.
"""
API_MODULES = ("api.results", "api.model", "api.cohort", "commands.verify")
"""The members of these modules are listed together, under the heading `harness`."""
IMAGING_MODULES = ("geometry", "regions", "diameter", "perturbation", "radiomics")
NAMES_FOR_CALLERS = {
    "events": (
        "listening",
        "Event",
        "Message",
        "Level",
        "ActivityStarted",
        "ActivityEnded",
        "ActivityOutput",
        "Progress",
        "JobState",
        "ProgressEnded",
        "RowFinished",
        "CommandWarning",
    ),
    "problems": ("Problem", "Remedy", "Action"),
    "commands.check": ("Findings",),
}
"""For some modules of `harness`, the names that the caller of a command needs. Their other names are internal."""


def reference() -> str:
    """The whole page, in Markdown."""
    harness = _load("harness")
    blocks = [OPENING, "## `harness`\n"]
    for name in API_MODULES:
        blocks += _documented_members(harness[name])
    blocks += _names_for_callers(harness)

    blocks += _module_introduction(harness["contract"])
    blocks += _documented_members(harness["contract.types"])

    imaging_modules = [harness["imaging"][name] for name in IMAGING_MODULES]
    common = _load("zoo")["common"]
    common_modules = [common[name] for name in sorted(common.modules) if not name.startswith("_")]
    for module in imaging_modules + common_modules:
        blocks += _module_introduction(module)
        blocks += _documented_members(module)
    return "\n".join(blocks)


def _load(package: str) -> griffe.Object | griffe.Alias:
    """Reads a package's source without importing it."""
    return griffe.load(package, search_paths=[ROOT], allow_inspection=False)


def _names_for_callers(harness: griffe.Object | griffe.Alias) -> Iterator[str]:
    for module_name, names in NAMES_FOR_CALLERS.items():
        module = harness[module_name]
        yield from _module_introduction(module)
        for name in names:
            yield from _member_section(module[name])


def _module_introduction(module: griffe.Module) -> Iterator[str]:
    yield f"## `{module.path}`\n"
    yield from _paragraphs(module)


def _documented_members(module: griffe.Module) -> Iterator[str]:
    for member in _public_members(module):
        if member.docstring:
            yield from _member_section(member)


def _public_members(owner: griffe.Object) -> Iterator[griffe.Object]:
    """What a module or class defines itself, without what it imports."""
    for name, member in owner.members.items():
        is_public = name == "__call__" or not name.startswith("_")
        if is_public and not isinstance(member, griffe.Alias):
            yield member


def _member_section(member: griffe.Object) -> Iterator[str]:
    yield f"### `{member.name}`\n"
    if member.is_function:
        yield f"```python\n{_signature(member)}\n```\n"
    yield from _paragraphs(member)
    if member.is_class and (bullets := _class_bullets(member)):
        yield "".join(bullets)


def _class_bullets(owner: griffe.Object) -> list[str]:
    """A line for each of a class's attributes, and for each of its methods that has a docstring."""
    bullets = []
    for member in _public_members(owner):
        if member.docstring:
            on_one_line = " ".join(member.docstring.value.split())
            bullets.append(f"- `{_signature(member)}`. {on_one_line}\n")
        elif member.is_attribute:
            bullets.append(f"- `{_signature(member)}`\n")
    return bullets


def _signature(member: griffe.Object) -> str:
    """A function with its parameters, without `self` or `cls`, or an attribute with its type."""
    if isinstance(member, griffe.Function):
        return re.sub(r"\((self|cls)(, )?", "(", member.signature())
    if isinstance(member, griffe.Attribute) and member.annotation:
        return f"{member.name}: {member.annotation}"
    return member.name


def _paragraphs(member: griffe.Object) -> Iterator[str]:
    """The paragraphs of a docstring. An example becomes a block of code."""
    if not member.docstring:
        return
    for paragraph in member.docstring.value.split("\n\n"):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```\n"
        else:
            yield f"{paragraph}\n"


def main() -> None:
    (ROOT / "docs" / "reference.md").write_text(reference(), encoding="utf-8")


if __name__ == "__main__":
    main()
