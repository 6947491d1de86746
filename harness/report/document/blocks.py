"""What a section is made of. All text is plain: the page escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from harness.report.leaderboard import NOTHING

EXTERNAL_PREFIX = "external_"
"""Begins the name of every table and chart of the external patients."""
MOST_UNFOLDED_ROWS = 10
"""A table whose length depends on the run is folded (see `TableBlock.folded`) if it has more rows than this."""
INTERVAL_TITLES = ("AUC", "CI low", "CI high")


@dataclass(frozen=True)
class TableBlock:
    """A table, which is also exported as `name.csv`. Its rows hold unrounded values, which the CSV keeps."""

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    """By a column's title, how the page writes its values. Other columns show a float with three decimals."""
    folded: bool = False
    """Whether the page shows only the caption until the reader clicks on it."""

    def cells(self) -> list[list[str]]:
        """Gives the rows as the page and the manuscript show them."""
        return [
            [self._cell_text(title, value) for title, value in zip(self.header, row, strict=True)] for row in self.rows
        ]

    def _cell_text(self, title: str, value: Any) -> str:
        if value is None:
            return NOTHING
        if title in self.formats:
            return self.formats[title](value)
        if isinstance(value, float):
            return f"{value:z.3f}"
        return str(value)


@dataclass(frozen=True)
class Chart:
    """A figure, which is also exported as `name.svg` and `name.png`."""

    name: str
    caption: str
    figure: Figure
    points: TableBlock | None = None
    """The plotted values, where no table on the page holds them. They are only exported."""


@dataclass(frozen=True)
class Attachment:
    """A file that the page only links to."""

    name: str
    caption: str
    content: str | bytes


Block = str | list[str] | TableBlock | Chart | Attachment
"""A string is a paragraph, and a list of strings is a list with bullets."""


class Exhibit(NamedTuple):
    """A table or a chart that the manuscript can cite and show."""

    block: TableBlock | Chart
    png: bytes = b""
    """A chart's picture."""


def mean_count_text(mean_count: float) -> str:
    """Writes a number of patients or folds that is a mean over the repeats, as in "12" and "12.3"."""
    return f"{round(mean_count, 1):g}"
