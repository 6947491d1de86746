"""Lesions that no patient has: inventing their values, and asking a model about them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.bundles.config import MadeUp, ModelInputs
from harness.bundles.saved_model import SavedModel
from harness.cohort.benchmark import Benchmark, ImageColumns
from harness.cohort.model import Cohort, FeatureRow, ImageSource, Lesion, MaskSource
from harness.cohort.splits import external_split
from harness.contract import modality
from harness.errors import InputError
from harness.execution.step import File
from harness.execution.workspace import Workspace
from harness.imaging.formats.sources import VolumeSelector
from harness.pipeline.planning.plan import Plan, SplitJob
from harness.pipeline.planning.recipe import Recipe
from harness.pipeline.preparing.staging import stage_cohort
from harness.pipeline.running.entry_run import EntryRun
from harness.privacy import FEW_VALUES, shared_texts
from harness.steps.made_up_scans import MASK_FILE, SCAN_FILE, MadeUpScans, made_up_scans
from harness.steps.plain_predict import predict_plainly

LESIONS = 4
LESIONS_WITH_SCANS = 2
"""A network may take many seconds for each."""
FURTHER_DECIMALS = 5
"""With these, a made-up number falls neither on a patient's value nor on a tree's cut-off."""
TITLE = "Asking about made-up patients"


def invent(plan: Plan, training: Collection[str], inputs: ModelInputs) -> MadeUp:
    """Values like those of the `training` patients, since a model says 0 or 1 to any that lie far from them."""
    lesions = [lesion for lesion in plan.staged.cohort.lesions if lesion.patient in training]
    number = LESIONS_WITH_SCANS if _needs_scans(inputs) else LESIONS
    rng = np.random.default_rng(0)
    patients = [lesion.patient for lesion in lesions]
    columns: dict[str, list[float | str | None]] = {}
    for name in inputs.columns:
        if name in inputs.categories:
            columns[name] = [*_drawn_from(inputs.categories[name], number, rng)]
        else:
            values = np.array([lesion.value(name) for lesion in lesions])
            columns[name] = [*_invented_numbers(values, patients, number, rng)]
        if any(lesion.lacks(name) for lesion in lesions):
            columns[name][-1] = None  # The model's way with empty cells is checked too.
    radiomics = {}
    for extraction in plan.extractions:
        measured = [extraction.features(lesion) for lesion in lesions]
        for name in measured[0]:
            values = np.array([features[name] for features in measured], float)
            radiomics[name] = _invented_numbers(values, patients, number, rng)
    return MadeUp(lesions=number, columns=columns, radiomics=radiomics)


def _drawn_from(choices: Sequence[str], number: int, rng: np.random.Generator) -> list[str | None]:
    if not choices:
        return [None] * number
    return [choices[index] for index in rng.integers(len(choices), size=number)]


def _invented_numbers(
    values: np.ndarray, patients: Sequence[str], number: int, rng: np.random.Generator
) -> list[float | None]:
    """Between the rounded quartiles. A column of codes gets codes that many patients share."""
    is_known = np.isfinite(values)
    if not is_known.any():
        return [None] * number
    low, high = np.quantile(values[is_known], [0.25, 0.75]).tolist()
    if low == high or len(np.unique(values[is_known])) <= FEW_VALUES:
        cells = {(patients[index], float(values[index])) for index in np.flatnonzero(is_known).tolist()}
        codes = shared_texts(repr(value) for _, value in cells)
        if codes or low == high:
            return [None if code is None else float(code) for code in _drawn_from(codes, number, rng)]
    decimals = -math.floor(math.log10(high - low))
    scale = 10.0**decimals
    drawn = rng.uniform(math.floor(low * scale), math.ceil(high * scale), number) / scale
    return [round(value, decimals + FURTHER_DECIMALS) for value in drawn.tolist()]


def made_up_run(
    model: SavedModel, made_up: MadeUp, workspace: Workspace, weights: File, positions: Sequence[int]
) -> EntryRun:
    """The model on the made-up lesions at these positions. Its `predictions()` will be in the same order."""
    inputs = model.config.inputs
    images = inputs.images if _needs_scans(inputs) else []
    has_masks = bool({"mask", "mask_slices"}.intersection(inputs.given))
    folder = Path()
    if images:
        scans = workspace.task(made_up_scans, MadeUpScans(lesions=made_up.lesions, images=len(images)))
        workspace.require(TITLE, [scans])
        folder = scans.folder
    lesions = []
    for row, position in enumerate(positions):
        lesion = _lesion(made_up, inputs, position, row)
        lesions.append(_with_scans(lesion, folder, position, images, has_masks=has_masks))
    # With a mask of its own, no image is registered.
    columns = {name: ImageColumns(image=name, mask="mask" if has_masks else None) for name in images}
    benchmark = Benchmark.model_validate({"name": "made-up", "table": "", "patient": "patient", "images": columns})
    staged, problems = stage_cohort(Cohort(benchmark, Path("made-up"), lesions, {}), workspace)
    if problems:
        raise InputError(problems)
    staged.align(lesions)

    # Their radiomics are not measured: they are given, as the columns of a table would be.
    recipe = Recipe.frozen(model, benchmark)
    given = replace(recipe.inputs, images=images, precomputed=bool(lesions[0].features))
    plan = Plan(replace(recipe, inputs=given, radiomics_params={}), staged, weights)
    split = external_split((), staged.cohort.patients)
    task = workspace.task(predict_plainly, plan.split_data(split).frozen(weights), plan.code)
    run = EntryRun(plan, [])
    run.name = TITLE
    run.jobs = [SplitJob(split, task, plan.held_out(split))]
    return run


def _needs_scans(inputs: ModelInputs) -> bool:
    return bool({"images", "mask", "training_mask", "mask_slices"}.intersection(inputs.given))


def _lesion(made_up: MadeUp, inputs: ModelInputs, position: int, row: int) -> Lesion:
    values: dict[str, float | str | None] = {}
    columns: dict[str, Sequence[float | str | None]] = {**made_up.columns, **made_up.radiomics}
    for name, cells in columns.items():
        is_empty_number = cells[position] is None and name not in inputs.categories
        values[name] = math.nan if is_empty_number else cells[position]
    names = [*inputs.features, *made_up.radiomics]
    features = np.array([values[name] for name in names], float)
    return Lesion(
        row=row,
        patient=str(row),
        name="",
        label=None,
        site="",
        images={},
        masks={},
        clinical={name: values[name] for name in inputs.clinical},
        features=FeatureRow({name: index for index, name in enumerate(names)}, features),
        compared={inputs.size: float(np.float64(values[inputs.size]))} if inputs.size else {},
    )


def _with_scans(lesion: Lesion, folder: Path, position: int, images: Sequence[str], *, has_masks: bool) -> Lesion:
    scans, masks = {}, {}
    for index, name in enumerate(images):
        scans[name] = ImageSource(
            folder / SCAN_FILE.format(lesion=position, image=index), VolumeSelector(modality(name))
        )
        if has_masks:
            masks[name] = MaskSource(folder / MASK_FILE.format(lesion=position), None, scans[name])
    return replace(lesion, images=scans, masks=masks)
