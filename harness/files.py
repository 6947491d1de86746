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


def digest(*values: Any) -> str:
    """A name for JSON values that changes whenever they do."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def file_digest(content: FileContent) -> str:
    with _opened(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_file(path: Path, content: FileContent, *, private: bool = True) -> None:
    with _opened(content) as file, NamedTemporaryFile(dir=path.parent, prefix=".draft-", delete=False) as draft:
        shutil.copyfileobj(file, draft)
    Path(draft.name).chmod(0o600 if private else 0o644)
    Path(draft.name).replace(path)


def link_or_copy(source: Path | str, target: Path | str) -> None:
    try:
        os.link(os.path.realpath(source) if os.path.islink(source) else source, target)  # noqa: PTH114
    except OSError:  # Some network and USB drives have no hard links.
        shutil.copyfile(source, target)


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _opened(content: FileContent) -> io.BufferedReader | io.BytesIO:
    if isinstance(content, Path):
        return content.open("rb")
    return io.BytesIO(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
