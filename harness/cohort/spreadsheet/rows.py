"""Rows of text: what every format of table is turned into."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass


class WorkbookNumber(str):
    """A cell that a workbook stores as a number, so its point is known to be a decimal point."""


@dataclass(frozen=True)
class SheetRow:
    """One row of a table that is not empty, with its cells as text."""

    number: int
    """The row's number, as a spreadsheet program or an editor shows it."""
    cells: Sequence[str]
    merged: Sequence[range] = ()
    """The columns of each merged cell that starts in this row, where the file's format records them."""


def normalised_text(text: str) -> str:
    """The text in a form for comparing: in lower case, without extra spaces, and with full-width letters made plain."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
