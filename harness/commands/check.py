"""The `check` command: lists the problems that would stop a run, and the doubts about the cohort."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from harness.cohort.model import Cohort
from harness.commands.cohort_summary import CohortSummary, summarise
from harness.contract import modality
from harness.doubts import Doubt
from harness.events import activity
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import examine_cohort
from harness.problems import Problem
from harness.report.contact_sheet import SIGNATURE, LesionStrip, contact_sheet
from harness.results.output import OutputClaim
from harness.steps.draw import THUMBNAIL, Thumbnail, draw_outline

SHEET_FIRST_LINE = re.compile(f"{re.escape(SIGNATURE)}.*")
"""A file with such a first line is an earlier contact sheet."""


@dataclass(frozen=True)
class Findings:
    """What `check` has found in a cohort. It names patients, so it is private.

    Each of `problems` would stop a run, and has `kind`, `message`, `file`, `patient`, `row`, `column` and `remedies`.
    """

    summary: CohortSummary
    """How the table was understood."""
    problems: list[Problem]
    doubts: list[Doubt]
    """All doubts. A doubt that stops a run is in `problems` too."""
    contact_sheet: Path | None
    """The page with every outline. None where there is no outline to draw."""
    suspicious_outlines: int
    """The number of lesions on that page which have a doubt."""


@activity("Checking")
def check_cohort(file: BenchmarkFile, out: Path | None = None, jobs: int | None = None) -> Findings:
    """Reads the table and every scan as a run would, and draws the outlines into the page `out`.

    It raises `InputError` only where the benchmark file or the table is too broken to look further.
    """
    sheet_path = out or file.run_folder / "contact-sheet.html"
    output = OutputClaim.for_file(sheet_path, SHEET_FIRST_LINE, file.input_files)
    workspace = file.workspace(RunOptions("local", jobs))
    staged, problems = examine_cohort(file, workspace, "cross-validate" if file.benchmark.label else "predict")

    strips = _draw_strips(staged)
    if strips:
        output.write({sheet_path.name: contact_sheet(file.benchmark.name, strips)}, keep_earlier=False)
    return Findings(
        summary=summarise(staged.cohort),
        problems=problems,
        doubts=list(staged.cohort.doubts),
        contact_sheet=sheet_path if strips else None,
        suspicious_outlines=sum(1 for strip in strips if strip.doubts),
    )


def _draw_strips(staged: StagedCohort) -> list[LesionStrip]:
    """A row of pictures, one for each image, for every lesion whose files could all be read."""
    images = staged.cohort.benchmark.image_names
    lesions = staged.align(staged.cohort.lesions)
    drawings = {}
    for lesion, image in product(lesions, images):
        thumbnail = Thumbnail(
            image=staged.aligned_image(lesion, image),
            lesion=staged.aligned_mask(lesion, image),
            is_ct=modality(image) == "ct",
        )
        drawings[lesion, image] = staged.workspace.task(draw_outline, thumbnail)
    staged.workspace.require("Drawing outlines", drawings.values())

    doubts_by_row = _doubts_by_row(staged.cohort)
    strips = []
    for lesion in lesions:
        mask = staged.mask(lesion, images[0]).summary
        size = f"{mask.diameter_mm:.0f} mm, {mask.volume_ml:.1f} ml"
        pictures = {image: drawings[lesion, image].folder / THUMBNAIL for image in images}
        strips.append(LesionStrip(lesion.patient, lesion.name, lesion.row, size, pictures, doubts_by_row[lesion.row]))
    return strips


def _doubts_by_row(cohort: Cohort) -> defaultdict[int | None, list[str]]:
    """By row, the messages of the doubts about patients, without file and row, since each is shown at its lesion."""
    messages = defaultdict(list)
    for doubt in cohort.doubts:
        if doubt.patient:  # Testing `row` would not do: a doubt about a column has the row of a cell it quotes.
            messages[doubt.row].append(doubt.message.removeprefix(f"{cohort.table}, row {doubt.row}: "))
    return messages
