"""An entry's source inside a bundle. It is data like the rest, until the user says that they trust it."""

import re
from pathlib import Path

from harness.bundles.config import CODE, SOURCE_FILE, Config
from harness.entries import MANIFEST, Entry, EntrySource
from harness.entries.requirements import REQUIREMENTS
from harness.errors import InputError
from harness.wording import some_of


def source_files(entry: Entry) -> dict[str, bytes]:
    """By their names in a bundle. Tables, images and notebooks may hold patients, so they never travel."""
    described = (entry.folder / name for name in (MANIFEST, "README.md"))
    files = entry.files | {path.name: path.read_bytes() for path in described if path.is_file()}
    if others := [name for name in files if not re.fullmatch(SOURCE_FILE, CODE + name)]:
        raise InputError(
            f"--with-code shares only .py, .toml, .yaml and .md files with plain names, {REQUIREMENTS} and LICENSE, "
            f"since others could hold patient data; move {some_of(others)} out of {entry.folder}"
        )
    return {CODE + name: content for name, content in files.items()}


def bundled_entry(folder: Path, config: Config) -> Entry:
    """The bundle's files have been checked. This also finds one that was added beside them."""
    entry = Entry.load(EntrySource(config.entry, (folder / CODE).resolve(), "from a bundle"))
    if entry.code_digest != config.entry_code:
        raise InputError(f"{folder / CODE} holds other files than those that trained these weights; fetch it again")
    return entry


def what_to_read(folder: Path, config: Config) -> str:
    names = [name.removeprefix(CODE) for name in config.code]
    libraries = f" {REQUIREMENTS} names further libraries, which are code too." * (REQUIREMENTS in names)
    return (
        f"these weights bring the code of their entry, {config.entry!r}, and none of it has run. Read it first: "
        f"{', '.join(names)} in {folder / CODE}.{libraries} It will be given your patients' data and, outside a "
        "container, can do all that you can. If you trust it, add --trust-code (in Python, trust_code=True)"
    )
