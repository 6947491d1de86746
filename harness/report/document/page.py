"""Puts the sections on one page, and exports every figure and table."""

import base64
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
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
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation, Heading

MOST_ROWS = 500
"""On the page; the CSV has them all."""


def run_page(run: Run, exports: Path) -> str:
    """Returns the page, and fills `exports` with the SVG, PNG and CSV files."""
    sections = {
        "What this cohort can and cannot show": summary.blocks(run),
        "Patient flow": flow.blocks(run.cohort),
        "Cohort": cohort.blocks(run.cohort),
        "Features and the label": features.blocks(run),
        "Discrimination": discrimination.blocks(run),
        "Paired differences": differences.blocks(run),
        "Thresholds, calibration and decisions": probabilities.blocks(run),
        "Subgroups": subgroups.blocks(run),
        "External validation": external.blocks(run.results.external, run.cohort, run.scores(external=True)),
        "What each model used": models.blocks(run),
        "Methods": methods.blocks(run),
    }
    return _render(run.results, leaderboard.heading(run.results), sections, exports)


def evaluation_page(results: Evaluation, patients: CohortRecord, scores: Mapping[str, Scores], exports: Path) -> str:
    sections = {
        "Patient flow": flow.blocks(patients),
        "Cohort": cohort.blocks(patients),
        "External validation": external.blocks(results, patients, scores),
        "Methods": methods.evaluation_blocks(results),
    }
    return _render(results, leaderboard.evaluation_heading(results), sections, exports)


def _render(results: Heading, heading: list[str], sections: Mapping[str, Iterable[Block]], exports: Path) -> str:
    numbers: Counter[type] = Counter()
    drawn: dict[str, list[dict[str, Any]]] = {}
    with charts.house_style(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        for title, blocks in sections.items():
            for block in blocks:
                numbers[type(block)] += 1
                drawn.setdefault(title, []).append({"number": numbers[type(block)], **_export(block, results, exports)})
    messages = {str(warning.message) for warning in caught}
    glyphs = {message for message in messages if message.startswith("Glyph")}
    if glyphs:
        say("The PNG figures lack some letters; the page and the SVGs do not. See docs/report.md on fonts.", "yellow")
    for message in sorted(messages - glyphs):
        warnings.warn(message, stacklevel=1)
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    words = {"title": leaderboard.title(results), "heading": heading, "doubts": leaderboard.doubts(results)}
    return template.render(words, synthetic=results.synthetic, sections=drawn, most_rows=MOST_ROWS)


def _export(block: Block, results: Heading, exports: Path) -> dict[str, Any]:
    if isinstance(block, Table):
        write_file(exports / f"{block.name}.csv", csv_text(block.header, block.rows))
        return {"kind": "table", "table": block}
    if isinstance(block, Chart):
        if block.points:
            _export(block.points, results, exports)
        source = charts.label(results.benchmark, 24, 1) + ", external patients" * block.name.startswith("external")
        pictures = charts.pictures(block.figure, source, synthetic=results.synthetic)
        for ending, picture in pictures.items():
            write_file(exports / f"{block.name}.{ending}", picture)
        return {"kind": "chart", "chart": block, "svg": base64.b64encode(pictures["svg"]).decode()}
    return {"kind": "paragraph" if isinstance(block, str) else "list", "text": block}
