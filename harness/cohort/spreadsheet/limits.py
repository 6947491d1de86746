"""How large a table may be."""

from pathlib import Path

from harness.errors import InputError
from harness.problems import CORRECT_TABLE, Problem

TABLE_TOO_LARGE = "table too large"

MAX_ROWS = 100_000
_GIGABYTE = 1 << 30
MAX_BYTES = _GIGABYTE


def too_large_error(table: Path, cause: str) -> InputError:
    return InputError(Problem(TABLE_TOO_LARGE, f"{table}: {cause}", file=table, remedies=(CORRECT_TABLE,)))


def check_bytes(table: Path, size_bytes: int, *, unpacked: bool = False) -> None:
    """Raises InputError if the file, or its unpacked content, is over the limit."""
    if size_bytes <= MAX_BYTES:
        return
    cause = f"larger than the limit of {MAX_BYTES // _GIGABYTE} GB"
    if unpacked:
        cause += " once unpacked"
    raise too_large_error(table, cause)
