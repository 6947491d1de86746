"""`predict --explain`: what the model said about each lesion, as a table and pictures in a private folder."""

import re
from pathlib import Path
from typing import Any

from harness.bundles.config import Config
from harness.contract import modality
from harness.errors import InputError
from harness.execution.step import Values
from harness.execution.store import Task
from harness.files import FileContent, csv_text
from harness.pipeline.running.entry_run import EXPLANATION_COLUMNS, EntryRun, answers, explanation_rows
from harness.pipeline.running.importance import contributions
from harness.results.digests import OwnFiles
from harness.results.output import Output
from harness.steps.draw import PICTURE, Explanation, draw_explanation
from harness.steps.fit import PREDICTED_MASK

TABLE = "explanations.csv"
PICTURE_NAME = re.compile(r"\d{4,}_.*\.png")
RELEASED_LIST = ".mvi-zoo-explanations"
"""In it, earlier releases named the files that they had written."""


def claim(folder: Path, predictions: Path) -> Output:
    if predictions.resolve() in (folder.resolve(), (folder / TABLE).resolve()):
        raise InputError(f"{predictions}: --explain writes there; choose another --out")
    earlier = [name for name in OwnFiles(folder).listed() if name == TABLE or PICTURE_NAME.fullmatch(name)]
    if (folder / RELEASED_LIST).is_file():
        earlier += [RELEASED_LIST, *(folder / RELEASED_LIST).read_text().splitlines()]
    names = [path.name for path in folder.glob("*") if path.name in earlier]
    return Output(folder, names, lambda: bool(earlier), exclusive=True)


def write(output: Output, run: EntryRun, notes: list[str], config: Config) -> None:
    said, added = list(enumerate(answers(run.jobs))), contributions(run, config.inputs.typical)
    pictures = {index: _picture(run, index, notes) for index, _ in said if run.plan.inputs.images}
    run.plan.workspace.require("Drawing explanations", pictures.values())
    by_row: dict[int, list[tuple[str, str, str, Any]]] = {}
    files: dict[str, FileContent] = {}
    for row in run.plan.staged.cohort.rows:
        if row.left_out and row.patient:
            by_row[row.number] = [(row.patient, row.lesion, "flag", f"left out: {row.left_out}")]
    for number, (index, (unit, answer)) in enumerate(sorted(said, key=lambda own: own[1][0].lesions[0].row), start=1):
        rows = by_row.setdefault(unit.lesions[0].row, [])
        rows += [(unit.patient, unit.name, "probability", answer.probability), *explanation_rows(unit, answer)]
        largest = sorted(added[index].items(), key=lambda item: -abs(item[1]))
        rows += [(unit.patient, unit.name, f"contribution: {name}", value) for name, value in largest]
        rows += [(unit.patient, unit.name, "flag", note) for note in notes]
        if index in pictures:
            # The number keeps apart ids that differ only in what a file's name cannot hold.
            name = f"{number:04d}_{re.sub(r'[^0-9A-Za-z_-]+', '_', f'{unit.patient} {unit.name}'.strip())[:80]}.png"
            files[name] = pictures[index].folder / PICTURE
            rows.append((unit.patient, unit.name, "picture", name))
    files[TABLE] = csv_text(EXPLANATION_COLUMNS, (line for number in sorted(by_row) for line in by_row[number]))
    output.write(files)
    output.folder.chmod(0o700)


def _picture(run: EntryRun, index: int, notes: list[str]) -> Task[Explanation, Values]:
    """On the entry's first image, placed as the entry saw it."""
    plan, (job,) = run.plan, run.jobs
    lesion, name, answer = job.held_out[index].lesions[0], plan.inputs.images[0], job.result.answers[index]
    image = plan.placed(lesion, name)
    masks = {"mask": plan.staged.outline(lesion, name).mask} if image.grid else {}
    if answer.has_mask:
        masks["predicted"] = job.task.file(PREDICTED_MASK.format(index))
    title = "\n".join([*notes, f"{run.name} on {name}: probability {answer.probability:.2f}"])
    given = Explanation(image=image, is_ct=modality(name) == "ct", masks=masks, said=answer.explanation, title=title)
    return plan.workspace.task(draw_explanation, given)
