"""Hashing, and writing files so that a reader never sees half of one."""

import csv
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
"""The folder that holds the `harness` and `zoo` packages."""

FileContent = str | bytes | Path
"""What a file is to hold. A path stands for that file's content."""

DIGEST_CHARACTERS = 32
PRIVATE_FOLDER_MODE = 0o700
PRIVATE_FILE_MODE = 0o600
PUBLIC_FILE_MODE = 0o644
STARTS_OF_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def digest(*values: Any) -> str:
    """A short hash of values that can be written as JSON."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:DIGEST_CHARACTERS]


def file_digest(content: FileContent) -> str:
    """The SHA-256 of a file's content, as `sha256sum` prints it."""
    with _opened(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_file(path: Path, content: FileContent, *, private: bool = True) -> None:
    """Writes a draft beside the file, and then renames it. A `private` file can be read only by its owner."""
    with _opened(content) as file, NamedTemporaryFile(dir=path.parent, prefix=".draft-", delete=False) as draft:
        shutil.copyfileobj(file, draft)
    Path(draft.name).chmod(PRIVATE_FILE_MODE if private else PUBLIC_FILE_MODE)
    Path(draft.name).replace(path)


def link_or_copy(source: Path | str, target: Path | str) -> None:
    """Makes a hard link to a file, which takes no space. Where that fails, it copies the file."""
    real_source = os.path.realpath(source) if os.path.islink(source) else source  # noqa: PTH114
    try:
        os.link(real_source, target)
    except OSError:  # Some network and USB drives have no hard links.
        shutil.copyfile(source, target)


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """A table as CSV, in which no cell can act as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_never_a_formula(title) for title in header)
    for row in rows:
        writer.writerow(_never_a_formula(cell) for cell in row)
    return text.getvalue()


def _never_a_formula(cell: Any) -> Any:
    """Puts an apostrophe before a text that starts like a formula, which a spreadsheet would otherwise run."""
    if isinstance(cell, str) and cell.startswith(STARTS_OF_A_FORMULA):
        return f"'{cell}"
    return cell


def _opened(content: FileContent) -> io.BufferedReader | io.BytesIO:
    if isinstance(content, Path):
        return content.open("rb")
    if isinstance(content, str):
        return io.BytesIO(content.encode(errors="surrogateescape"))  # A path in the text may not be valid UTF-8.
    return io.BytesIO(content)
