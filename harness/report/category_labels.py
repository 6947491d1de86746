"""How a report names one category of a column."""

from collections.abc import Callable


def category_label(column: str, category: str | None, public_name: Callable[[str], str]) -> str:
    """A category as it may be printed, without its column's name: "HBV" for `cause=hbv`.

    `public_name` gives the printable form of a feature's name. It needs the column as well as the category, to hide a
    rare category or to respell a common one.
    """
    with_column = public_name(f"{column}={category}")
    return with_column.removeprefix(f"{public_name(column)}=")
