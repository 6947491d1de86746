"""`predict --explain`: what the model said about each lesion, as a table and pictures in a private folder."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.bundles.config import BundleConfig
from harness.contract import modality
from harness.errors import InputError
from harness.execution.step import Values
from harness.execution.store import Task
from harness.files import PRIVATE_FOLDER_MODE, FileContent, csv_text
from harness.pipeline.planning.plan import SampleUnit
from harness.pipeline.running.entry_run import EXPLANATION_COLUMNS, EntryRun, answers, explanation_rows
from harness.pipeline.running.importance import contributions
from harness.results.output import OutputClaim
from harness.results.tracked_files import TrackedFiles
from harness.steps.draw import PICTURE, Explanation, draw_explanation
from harness.steps.fit import PREDICTED_MASK, Answer

TABLE = "explanations.csv"
PICTURE_NAME = re.compile(r"\d{4,}_.*\.png")
LONGEST_ID_IN_A_NAME = 80
RELEASED_LIST = ".mvi-zoo-explanations"
"""The file in which earlier releases of mvi-zoo listed the explanation files that they had written."""

ExplanationRow = tuple[str, str, str, Any]
"""The cells under `EXPLANATION_COLUMNS`: patient, lesion, name and value."""


def claim(folder: Path, predictions_file: Path) -> OutputClaim:
    """Reserves the folder for output. Raises `InputError` unless it is new, empty or holds earlier explanations."""
    if predictions_file.resolve() in (folder.resolve(), (folder / TABLE).resolve()):
        raise InputError(f"{predictions_file}: --explain writes there; choose another --out")
    written_earlier = [
        name for name in TrackedFiles(folder).stored_digests() if name == TABLE or PICTURE_NAME.fullmatch(name)
    ]
    if (folder / RELEASED_LIST).is_file():
        written_earlier += [RELEASED_LIST, *(folder / RELEASED_LIST).read_text().splitlines()]
    still_there = [path.name for path in folder.glob("*") if path.name in written_earlier]
    return OutputClaim(folder, still_there, lambda: bool(written_earlier), exclusive=True)


def write(output: OutputClaim, entry_run: EntryRun, marks: list[str], config: BundleConfig) -> None:
    """Writes the table, in the order of the user's rows, and a picture of each lesion if the entry takes images.

    `marks` are warnings such as "synthetic data". They are written on every picture, and as flags of every lesion.
    """
    answered = list(answers(entry_run.jobs))
    input_contributions = contributions(entry_run, config.inputs.typical)
    drawings = {}
    if entry_run.plan.inputs.images:
        drawings = {index: _drawing_task(entry_run, index, marks) for index in range(len(answered))}
    entry_run.plan.workspace.require("Drawing explanations", drawings.values())

    rows_by_table_row = _left_out_rows(entry_run)
    files: dict[str, FileContent] = {}
    first_table_rows = [unit.lesions[0].row for unit, _ in answered]
    in_table_order = sorted(range(len(answered)), key=lambda index: first_table_rows[index])
    for picture_number, index in enumerate(in_table_order, start=1):
        unit, answer = answered[index]
        rows = rows_by_table_row.setdefault(first_table_rows[index], [])
        rows += _answer_rows(unit, answer, input_contributions[index], marks)
        if index in drawings:
            picture_name = _picture_name(picture_number, unit)
            files[picture_name] = drawings[index].folder / PICTURE
            rows.append((unit.patient, unit.name, "picture", picture_name))

    all_rows = (row for table_row in sorted(rows_by_table_row) for row in rows_by_table_row[table_row])
    files[TABLE] = csv_text(EXPLANATION_COLUMNS, all_rows)
    output.write(files)
    output.folder.chmod(PRIVATE_FOLDER_MODE)


def _left_out_rows(entry_run: EntryRun) -> dict[int, list[ExplanationRow]]:
    """By the number of a row in the user's table, why that patient has no answer."""
    return {
        row.number: [(row.patient, row.lesion, "flag", f"left out: {row.left_out}")]
        for row in entry_run.plan.staged.cohort.rows
        if row.left_out and row.patient
    }


def _answer_rows(
    unit: SampleUnit, answer: Answer, contribution_by_input: Mapping[str, float], marks: list[str]
) -> Iterator[ExplanationRow]:
    yield unit.patient, unit.name, "probability", answer.probability
    yield from explanation_rows(unit, answer)
    largest_first = sorted(contribution_by_input, key=lambda name: -abs(contribution_by_input[name]))
    for name in largest_first:
        yield unit.patient, unit.name, f"contribution: {name}", contribution_by_input[name]
    for mark in marks:
        yield unit.patient, unit.name, "flag", mark


def _picture_name(number: int, unit: SampleUnit) -> str:
    """A file name such as `0003_P_12.png`. The number keeps it unique, since `P/12` and `P 12` both become `P_12`."""
    safe_id = re.sub(r"[^0-9A-Za-z_-]+", "_", f"{unit.patient} {unit.name}".strip())
    return f"{number:04d}_{safe_id[:LONGEST_ID_IN_A_NAME]}.png"


def _drawing_task(entry_run: EntryRun, index: int, marks: list[str]) -> Task[Explanation, Values]:
    """Draws one answer on the entry's first image, registered as the entry saw it."""
    plan = entry_run.plan
    (job,) = entry_run.jobs
    lesion = job.held_out[index].lesions[0]
    answer = job.result.answers[index]
    image_name = plan.inputs.images[0]
    image = plan.entry_image(lesion, image_name)

    masks = {}
    if image.grid:  # `grid` is set only for a lesion that has a mask.
        masks["mask"] = plan.staged.aligned_mask(lesion, image_name).mask
    if answer.has_mask:
        masks["predicted"] = job.task.file(PREDICTED_MASK.format(index))
    title = "\n".join([*marks, f"{entry_run.name} on {image_name}: probability {answer.probability:.2f}"])
    is_ct = modality(image_name) == "ct"
    explanation = Explanation(image=image, is_ct=is_ct, masks=masks, explanation=answer.explanation, title=title)
    return plan.workspace.task(draw_explanation, explanation)
