"""What a section is made of. All text is plain: the page escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from harness.report.leaderboard import NOTHING


@dataclass(frozen=True)
class TableBlock:
    """Rows hold unrounded values, which the CSV keeps."""

    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    folded: bool = False

    def cells(self) -> list[list[str]]:
        formats = [self.formats.get(title, _shown) for title in self.header]
        return [[NOTHING if v is None else f(v) for f, v in zip(formats, row, strict=True)] for row in self.rows]


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure
    points: TableBlock | None = None
    """The plotted values, where no table on the page holds them."""


@dataclass(frozen=True)
class Attachment:
    """A file that the page only names."""

    name: str
    caption: str
    content: str | bytes


Drawn = Mapping[str, tuple[TableBlock | Chart, bytes]]
"""What the page shows, by the name of its file, such as `roc.png` or `auc.csv`; a chart with its PNG."""
Block = str | list[str] | TableBlock | Chart | Attachment
"""A string is a paragraph, a list a list."""


def _shown(value: Any) -> str:
    return f"{value:z.3f}" if isinstance(value, float) else str(value)
