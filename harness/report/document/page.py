"""Puts the sections on one page, and exports every figure and table."""

import base64
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from harness.console import say
from harness.files import csv_text, write_file
from harness.report import leaderboard
from harness.report.document import (
    charts,
    cohort,
    differences,
    discrimination,
    external,
    features,
    flow,
    methods,
    models,
    probabilities,
    subgroups,
    summary,
)
from harness.report.document.blocks import Block, Chart, Table
from harness.results.folder import Run

SECTIONS = {
    "What this cohort can and cannot show": summary.blocks,
    "Patient flow": flow.blocks,
    "Cohort": cohort.blocks,
    "Features and the label": features.blocks,
    "Discrimination": discrimination.blocks,
    "Paired differences": differences.blocks,
    "Thresholds, calibration and decisions": probabilities.blocks,
    "Subgroups": subgroups.blocks,
    "External validation": external.blocks,
    "What each model used": models.blocks,
    "Methods": methods.blocks,
}
MOST_ROWS = 500
"""On the page; the CSV has them all."""
DPI = 300


def render(run: Run, exports: Path) -> str:
    """Returns the page of the run, and fills `exports` with the SVG, PNG and CSV files."""
    numbers: Counter[type] = Counter()
    sections: dict[str, list[dict[str, Any]]] = {}
    with charts.house_style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        for title, blocks in SECTIONS.items():
            for block in blocks(run):
                numbers[type(block)] += 1
                sections.setdefault(title, []).append({"number": numbers[type(block)], **_export(block, run, exports)})
    messages = {str(warning.message) for warning in caught}
    glyphs = {message for message in messages if message.startswith("Glyph")}
    if glyphs:
        say("The PNG figures lack some letters; the page and the SVGs do not. See docs/report.md on fonts.", "yellow")
    for message in sorted(messages - glyphs):
        warnings.warn(message, stacklevel=1)
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    words = {own.__name__: own(run.results) for own in (leaderboard.title, leaderboard.heading, leaderboard.doubts)}
    return template.render(words, synthetic=run.results.synthetic, sections=sections, most_rows=MOST_ROWS)


def _export(block: Block, run: Run, exports: Path) -> dict[str, Any]:
    if isinstance(block, Table):
        write_file(exports / f"{block.name}.csv", csv_text(block.header, block.rows))
        return {"kind": "table", "table": block}
    if isinstance(block, Chart):
        if block.points:
            _export(block.points, run, exports)
        return {"kind": "chart", "chart": block, "svg": base64.b64encode(_save(block, run, exports)).decode()}
    return {"kind": "paragraph" if isinstance(block, str) else "list", "text": block}


def _save(chart: Chart, run: Run, exports: Path) -> bytes:
    """A figure may be pasted anywhere, so it says by itself whose patients it shows."""
    figure, synthetic = chart.figure, run.results.synthetic
    source = charts.label(run.results.benchmark, 24, 1) + ", external sites" * chart.name.startswith("external")
    if synthetic:
        figure.suptitle(f"SYNTHETIC DATA: {source}", x=0.01, ha="left", size=8, weight="bold", color=charts.ORANGE)
    else:
        figure.suptitle(source, x=0.01, ha="left", size=8, color=charts.GREY)
    if layout := figure.get_layout_engine():  # Once, where each format would do it again.
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(exports / f"{chart.name}.png", dpi=DPI, pil_kwargs={"compress_level": 3})
    figure.savefig(exports / f"{chart.name}.svg", metadata={"Date": None})
    return (exports / f"{chart.name}.svg").read_bytes()
