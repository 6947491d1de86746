"""The `check` command: all that a run would refuse, and what deserves a look although it would not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from harness.cohort.model import Cohort
from harness.contract import modality
from harness.doubts import count_doubts
from harness.events import activity
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import examine_cohort
from harness.report.contact_sheet import SIGNATURE, Strip, contact_sheet
from harness.results.output import Output
from harness.steps.draw import THUMBNAIL, Thumbnail, draw_outline
from harness.wording import count, some_of


@dataclass(frozen=True)
class Findings:
    summary: list[str]
    notes: list[str]
    problems: list[str]
    sheet: Path | None


@activity("Checking")
def check_cohort(file: BenchmarkFile, out: Path | None = None, jobs: int | None = None) -> Findings:
    spec, sheet = file.spec, out or file.run_folder / "contact-sheet.html"
    output = Output.file(sheet, re.compile(f"{re.escape(SIGNATURE)}.*"), file.inputs)
    workspace = file.workspace(RunOptions("local", jobs))
    staged, problems = examine_cohort(file, workspace, "cross-validate" if spec.label else "predict")
    notes = [f"{doubt.message}." for doubt in staged.cohort.doubts if not (doubt.stops or doubt.accepted)]
    notes += [counted.sentence() for counted in count_doubts(staged.cohort.doubts) if counted.accepted]
    if not spec.label:
        notes.append("There is no [label], so the cohort serves only `predict` and `features`.")
    if strips := _draw_strips(staged):
        output.write({sheet.name: contact_sheet(spec.name, strips)}, keep=False)
    if suspicious := sum(bool(strip.doubts) for strip in strips):
        notes.append(f"Suspicious outlines, first on the contact sheet: {count(suspicious, 'lesion')}.")
    return Findings(list(_summary(staged.cohort)), notes, problems, sheet if strips else None)


def _draw_strips(staged: StagedCohort) -> list[Strip]:
    """For the lesions whose files could all be read."""
    names, lesions, pictures = staged.cohort.benchmark.image_names, staged.align(staged.cohort.lesions), {}
    for lesion, name in product(lesions, names):
        image, outline = staged.placed(lesion, name), staged.outline(lesion, name)
        given = Thumbnail(image=image, lesion=outline, is_ct=modality(name) == "ct")
        pictures[lesion, name] = staged.workspace.task(draw_outline, given)
    staged.workspace.require("Drawing outlines", pictures.values())
    doubts: dict[int | None, list[str]] = {}
    for doubt in staged.cohort.doubts:
        doubts.setdefault(doubt.row, []).append(doubt.message.removeprefix(f"{staged.cohort.table}, row {doubt.row}: "))
    strips = []
    for own in lesions:
        mask, files = staged.mask(own, names[0]).facts, {n: pictures[own, n].folder / THUMBNAIL for n in names}
        size = f"{mask.diameter_mm:.0f} mm, {mask.volume_ml:.1f} ml"
        strips.append(Strip(own.patient, own.name, own.row, size, files, doubts.get(own.row, [])))
    return strips


def _summary(cohort: Cohort) -> Iterator[str]:
    """How the table was understood, for its author to compare with what they know."""
    positive = f", {sum(cohort.labels.values())} positive" if cohort.benchmark.label else ""
    patients, lesions = count(len(cohort.patients), "patient"), count(len(cohort.lesions), "lesion")
    yield f"{cohort.benchmark.name}: {patients}{positive}; {lesions}."
    for reason, number in cohort.exclusions.items():
        yield f"  left out: {count(number, 'patient')} ({reason})"
    if cohort.benchmark.masks == "partial":
        yield f"  without a mask: {count(sum(not lesion.masks for lesion in cohort.lesions), 'lesion')}"
    first = cohort.lesions[:1]
    for name in dict.fromkeys(name for own in first for name in (*cohort.benchmark.clinical_columns, *own.compared)):
        values = [lesion.value(name) for lesion in cohort.lesions]
        numbers = [value for value in values if isinstance(value, float) and value == value]
        texts = [value for value in values if isinstance(value, str)]
        kinds = sorted(set(texts))
        shown = some_of([*map(repr, kinds)], most=6)
        read = f"numbers from {min(numbers):g} to {max(numbers):g}" if numbers else f"categories {shown or '(none)'}"
        yield f"  {name}: {read}; {len(values) - len(numbers) - len(texts)} missing"
    for title in (endpoint.title for endpoint in cohort.benchmark.survival):
        events = [own[0].survival[title][1] for own in cohort.patients.values() if title in own[0].survival]
        yield f"  {title}: the event happened to {sum(events)} of {count(len(events), 'patient')} with follow-up"
    if cohort.lesions and cohort.lesions[0].features:
        yield f"  {count(len(cohort.lesions[0].features), 'feature column')}"
