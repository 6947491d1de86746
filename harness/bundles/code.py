"""An entry's source inside a bundle. It is never run until the user says that they trust it."""

import re
from pathlib import Path

from harness.bundles.bundle import DAMAGED_BUNDLE
from harness.bundles.config import CODE_FOLDER, SOURCE_FILE, BundleConfig
from harness.entries import MANIFEST, Entry, EntrySource
from harness.entries.requirements import REQUIREMENTS
from harness.errors import InputError
from harness.problems import Problem
from harness.wording import some_of

FILE_NOT_SHAREABLE = "file not shareable"
UNTRUSTED_CODE = "untrusted code"


def source_files(entry: Entry) -> dict[str, bytes]:
    """The entry's code, manifest and card, by their names in a bundle.

    Tables, images and notebooks may hold patients, so an entry's folder with such a file raises `InputError`.
    """
    files = dict(entry.files)
    for name in (MANIFEST, "README.md"):
        if (entry.folder / name).is_file():
            files[name] = (entry.folder / name).read_bytes()
    other_files = [name for name in files if not re.fullmatch(SOURCE_FILE, CODE_FOLDER + name)]
    if other_files:
        message = (
            f"--with-code shares only .py, .toml, .yaml and .md files with plain names, {REQUIREMENTS} and LICENSE, "
            f"since others could hold patient data; move {some_of(other_files)} out of {entry.folder}"
        )
        raise InputError(Problem(FILE_NOT_SHAREABLE, message, file=entry.folder))
    return {CODE_FOLDER + name: content for name, content in files.items()}


def bundled_entry(bundle_folder: Path, config: BundleConfig) -> Entry:
    """Loads the entry whose code is in the bundle.

    The checksums cover only the files that `config.json` lists. Comparing the code's digest also finds an added file.
    """
    code_folder = bundle_folder / CODE_FOLDER
    entry = Entry.load(EntrySource(config.entry, code_folder.resolve(), "from a bundle"))
    if entry.code_digest != config.entry_code:
        message = f"{code_folder} holds other files than those that trained these weights; fetch it again"
        raise InputError(Problem(DAMAGED_BUNDLE, message, file=code_folder))
    return entry


def untrusted_code_problem(bundle_folder: Path, config: BundleConfig) -> Problem:
    """Tells the user which files to read before they let the bundle's code run."""
    code_folder = bundle_folder / CODE_FOLDER
    file_names = [name.removeprefix(CODE_FOLDER) for name in config.code]
    sentences = [
        f"these weights bring the code of their entry, {config.entry!r}, and none of it has run.",
        f"Read it first: {', '.join(file_names)} in {code_folder}.",
    ]
    if REQUIREMENTS in file_names:
        sentences.append(f"{REQUIREMENTS} names further libraries, which are code too.")
    sentences.append("It will be given your patients' data and, outside a container, can do all that you can.")
    sentences.append("If you trust it, add --trust-code (in Python, trust_code=True)")
    return Problem(UNTRUSTED_CODE, " ".join(sentences), file=code_folder)
