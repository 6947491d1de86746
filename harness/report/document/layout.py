"""Places blocks on one HTML page, and exports every figure and table as a file."""

import base64
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from harness.files import csv_text, write_file
from harness.report import leaderboard
from harness.report.document import charts
from harness.report.document.blocks import EXTERNAL_PREFIX, Attachment, Block, Chart, Exhibit, TableBlock
from harness.report.document.templating import render_html
from harness.results.schema import CohortHeading

MOST_ROWS = 500
"""The page shows at most this many rows of a table. The table's CSV file has them all."""


class _PageItem(NamedTuple):
    """A block, with what the page's template needs to show it."""

    kind: Literal["paragraph", "list", "attachment", "table", "chart"]
    block: Block
    number: int = 0
    """Tables and charts are each counted from 1."""
    svg_base64: str = ""


class Page:
    """A page that is being built. Adding a section writes its files into the folder `exports` at once."""

    def __init__(self, results: CohortHeading, exports: Path, formats: Collection[str] = ()) -> None:
        self.exhibits: dict[str, Exhibit] = {}
        """The tables and charts so far, by the name of their file, such as `auc.csv` or `roc.png`."""
        self._results = results
        self._exports = exports
        self._formats = formats
        self._sections: dict[str, list[_PageItem]] = {}
        self._count_by_kind: Counter[str] = Counter()

    def add_section(self, title: str, blocks: Iterable[Block]) -> None:
        """Adds a section, and exports its tables and charts. A section without blocks is left out."""
        if items := [self._add_block(block) for block in blocks]:
            self._sections[title] = items

    def render(self, heading: list[str], answers: Mapping[str, str]) -> str:
        """Returns the HTML. `answers` has the answer to each question of the box at the top."""
        return render_html(
            "page.html",
            title=leaderboard.title(self._results),
            synthetic=self._results.synthetic,
            answers=answers,
            heading=heading,
            doubts=leaderboard.doubt_lines(self._results),
            sections=self._sections,
            most_rows=MOST_ROWS,
        )

    def _add_block(self, block: Block) -> _PageItem:
        if isinstance(block, Attachment):
            write_file(self._exports / block.name, block.content)
            return _PageItem("attachment", block)
        if isinstance(block, TableBlock):
            self._export_table(block)
            return _PageItem("table", block, self._next_number("table"))
        if isinstance(block, Chart):
            svg = self._export_chart(block)
            return _PageItem("chart", block, self._next_number("chart"), base64.b64encode(svg).decode())
        if isinstance(block, str):
            return _PageItem("paragraph", block)
        return _PageItem("list", block)

    def _next_number(self, kind: str) -> int:
        self._count_by_kind[kind] += 1
        return self._count_by_kind[kind]

    def _export_table(self, table: TableBlock) -> None:
        file_name = f"{table.name}.csv"
        write_file(self._exports / file_name, csv_text(table.header, table.rows))
        self.exhibits[file_name] = Exhibit(table)

    def _export_chart(self, chart: Chart) -> bytes:
        """Saves the chart in every format, and returns its SVG."""
        if chart.points:
            self._export_table(chart.points)
        source = charts.wrap_label(self._results.benchmark, width=24, lines=1)
        if chart.name.startswith(EXTERNAL_PREFIX):
            source += ", external patients"
        pictures = charts.save_pictures(chart.figure, source, synthetic=self._results.synthetic, formats=self._formats)
        for file_format, picture in pictures.items():
            write_file(self._exports / f"{chart.name}.{file_format}", picture)
        self.exhibits[f"{chart.name}.png"] = Exhibit(chart, pictures["png"])
        return pictures["svg"]
