"""How a report names one category of a column."""

from collections.abc import Callable


def category_label(column: str, category: str | None, shown: Callable[[str], str]) -> str:
    """A category as it may be printed, without its column's name: "HBV" for `cause=hbv`.

    `shown` gives the printable form of a feature's name. It needs the column as well as the category, to hide a rare
    category or to respell a common one.
    """
    with_column = shown(f"{column}={category}")
    return with_column.removeprefix(f"{shown(column)}=")
