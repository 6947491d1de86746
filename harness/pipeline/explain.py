"""`predict --explain`: what the model said about each lesion, as a table and pictures in a private folder."""

import json
import re
from pathlib import Path
from typing import Any

from harness.contract import modality
from harness.errors import InputError
from harness.execution.store import Task
from harness.files import write_csv, write_text
from harness.pipeline.attempt import Attempt
from harness.pipeline.plan import Fold, Plan

TABLE = "explanations.csv"
LIST = ".mvi-zoo-explanations"
"""The names of the files written, which are the only ones that a later call removes."""


def check_target(folder: Path, predictions: Path) -> None:
    if predictions.resolve() in (folder.resolve(), (folder / TABLE).resolve()):
        raise InputError(f"{predictions}: --explain writes there; choose another --out")
    if folder.exists() and not (folder.is_dir() and ((folder / LIST).exists() or not any(folder.iterdir()))):
        raise InputError(f"{folder}: --explain takes a new or empty folder, or one that it wrote before")


def write(folder: Path, attempt: Attempt, notes: list[str]) -> None:
    plan, (fold,) = attempt.plan, attempt.folds
    predictions = fold.task.result()["predictions"]
    pictures = {i: _picture(plan, fold, i, own, notes) for i, own in enumerate(predictions) if plan.inputs.images}
    plan.bench.run_here("Drawing explanations", pictures.values())
    rows, files = [], {}
    order = sorted(range(len(predictions)), key=lambda i: fold.held_out[i].lesions[0].row)
    for number, index in enumerate(order, start=1):
        unit, prediction = fold.held_out[index], predictions[index]
        lesions = " ".join(lesion.name for lesion in unit.lesions)
        said = [("probability", prediction["probability"]), *prediction["explanation"].items()]
        said += [("flag", flag) for flag in (*notes, *prediction["flags"])]
        if index in pictures:
            # The number keeps apart ids that differ only in what a file's name cannot hold.
            name = f"{number:04d}_{re.sub(r'[^0-9A-Za-z_-]+', '_', f'{unit.patient} {lesions}'.strip())[:80]}.png"
            files[name] = pictures[index].folder / "picture.png"
            said.append(("picture", name))
        rows += [(unit.patient, lesions, k, v if isinstance(v, str | int | float) else json.dumps(v)) for k, v in said]
    _clear(folder)
    write_text(folder / LIST, "\n".join([TABLE, *files]))
    for name, source in files.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(source.read_bytes())
    write_csv(folder / TABLE, ["patient", "lesion", "name", "value"], rows)


def _clear(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    earlier = (folder / LIST).read_text().splitlines() if (folder / LIST).exists() else []
    for path in folder.iterdir():
        if path.name in earlier:
            path.unlink()


def _picture(plan: Plan, fold: Fold, index: int, prediction: dict[str, Any], notes: list[str]) -> Task:
    """On the entry's first image, placed as the entry saw it."""
    lesion, name = fold.held_out[index].lesions[0], plan.inputs.images[0]
    files = {"image": plan.staged.image(lesion, name).file}
    if lesion.masks and "training_mask" not in plan.inputs.given:
        aligned = plan.alignments[lesion, name]
        files |= {"grid": aligned.output("grid.json"), "mask": aligned.output("mask.npz")}
    if prediction["has_mask"]:
        files["predicted"] = fold.task.output(f"mask-{index}.npz")
    spec = {
        "title": [*notes, f"{plan.entry.name} on {name}: probability {prediction['probability']:.2f}"],
        "explanation": prediction["explanation"],
        "is_ct": modality(name) == "ct",
    }
    return plan.bench.task("explain", spec, files)
