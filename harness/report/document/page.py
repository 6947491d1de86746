"""Puts the sections on one page, and exports every figure and table."""

import base64
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from harness.events import warn
from harness.files import csv_text, write_file
from harness.report import leaderboard
from harness.report.document import charts
from harness.report.document.blocks import Attachment, Block, Chart, Drawn, TableBlock
from harness.report.document.checklists import checklists
from harness.report.document.manuscript import Manuscript
from harness.report.document.sections import (
    cohort,
    differences,
    discrimination,
    external,
    features,
    final_models,
    flow,
    methods,
    models,
    probabilities,
    robustness,
    subgroups,
    summary,
    survival,
    training,
)
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation, Heading

MOST_ROWS = 500
"""On the page; the CSV has them all."""


def run_page(run: StoredRun, exports: Path, formats: Collection[str] = ()) -> str:
    """Returns the page, and fills `exports` with its files. Figures are SVG and PNG, and any further `formats`."""
    page = Page(run.results, exports, formats)
    sections = {
        "What this cohort can and cannot show": summary.blocks(run),
        "Patient flow": flow.blocks(run.cohort),
        "Cohort": cohort.blocks(run.cohort, run.titles),
        "Features and the label": features.blocks(run),
        "Stability of the features": robustness.blocks(run),
        "Discrimination": discrimination.blocks(run),
        "Paired differences": differences.blocks(run),
        "Thresholds, calibration and decisions": probabilities.blocks(run),
        "Subgroups": subgroups.blocks(run),
        "External validation": external.blocks(run.results.external, run.cohort, run.scores(external=True)),
        "Settings and training": training.blocks(run),
        "What each model used": models.blocks(run),
        "Formula, odds ratios and nomogram": final_models.blocks(run),
        "Survival": survival.blocks(run),
        "Methods": methods.blocks(run),
        "Manuscript and checklists": _for_the_paper(run, page.drawn),
    }
    return page.render(leaderboard.heading(run.results), summary.answers(run), sections)


def evaluation_page(results: Evaluation, patients: CohortRecord, scores: Mapping[str, Scores], exports: Path) -> str:
    sections = {
        "Patient flow": flow.blocks(patients),
        "Cohort": cohort.blocks(patients, {}),
        "External validation": external.blocks(results, patients, scores),
        "Methods": methods.evaluation_blocks(results),
    }
    return Page(results, exports).render(leaderboard.evaluation_heading(results), {}, sections)


def _for_the_paper(run: StoredRun, drawn: Drawn) -> Iterator[Block]:
    """It comes last, when `drawn` holds all that the other sections made."""
    if run.rows:
        caption = "Methods and Results as editable text. Yellow notes mark what only you know."
        yield Attachment("manuscript.docx", caption, Manuscript(run, drawn).write())
        yield from checklists(run, drawn)


@dataclass(frozen=True)
class Page:
    results: Heading
    exports: Path
    formats: Collection[str] = ()
    drawn: dict[str, tuple[TableBlock | Chart, bytes]] = field(default_factory=dict)

    def render(
        self, heading: list[str], answers: Mapping[str, list[str]], sections: Mapping[str, Iterable[Block]]
    ) -> str:
        numbers: Counter[type] = Counter()
        shown: dict[str, list[dict[str, Any]]] = {}
        with charts.house_style(), warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph .* missing")
            for title, blocks in sections.items():
                for block in blocks:
                    numbers[type(block)] += 1
                    shown.setdefault(title, []).append({"number": numbers[type(block)], **self._export(block)})
        messages = {str(warning.message) for warning in caught}
        glyphs = {message for message in messages if message.startswith("Glyph")}
        if glyphs:
            warn(
                "The PNG figures lack some letters; the page and the SVGs do not. See docs/report.md on fonts.",
            )
        for message in sorted(messages - glyphs):
            warnings.warn(message, stacklevel=1)
        source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        words = {
            "title": leaderboard.title(self.results),
            "heading": heading,
            "doubts": leaderboard.doubts(self.results),
        }
        return template.render(
            words, synthetic=self.results.synthetic, answers=answers, sections=shown, most_rows=MOST_ROWS
        )

    def _export(self, block: Block) -> dict[str, Any]:
        if isinstance(block, Attachment):
            write_file(self.exports / block.name, block.content)
            return {"kind": "attachment", "file": block}
        if isinstance(block, TableBlock):
            write_file(self.exports / f"{block.name}.csv", csv_text(block.header, block.rows))
            self.drawn[f"{block.name}.csv"] = block, b""
            return {"kind": "table", "table": block}
        if isinstance(block, Chart):
            if block.points:
                self._export(block.points)
            source = charts.label(self.results.benchmark, 24, 1) + ", external patients" * block.name.startswith(
                "external"
            )
            pictures = charts.pictures(block.figure, source, synthetic=self.results.synthetic, formats=self.formats)
            for ending, picture in pictures.items():
                write_file(self.exports / f"{block.name}.{ending}", picture)
            self.drawn[f"{block.name}.png"] = block, pictures["png"]
            return {"kind": "chart", "chart": block, "svg": base64.b64encode(pictures["svg"]).decode()}
        return {"kind": "paragraph" if isinstance(block, str) else "list", "text": block}
