"""Asks a saved model about the made-up lesions of its bundle, as if they were a cohort of new patients."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.bundles.config import MadeUpAnswers, ModelInputs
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
from harness.pipeline.preparing.staging import StagedCohort, stage_cohort
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.saved_models.made_up_values import needs_scans
from harness.steps.made_up_scans import MASK_FILE, SCAN_FILE, MadeUpScans, made_up_scans
from harness.steps.plain_predict import predict_plainly

PROGRESS_TITLE = "Asking about made-up patients"


def made_up_run(
    model: SavedModel, made_up: MadeUpAnswers, workspace: Workspace, weights: File, positions: Sequence[int]
) -> EntryRun:
    """Plans the model's predictions for the made-up lesions at these positions, which may repeat.

    Once it has run, its `predictions()` are in the order of `positions`.
    """
    image_names = model.config.inputs.images if needs_scans(model.config.inputs) else []
    staged = _stage_made_up_cohort(made_up, model.config.inputs, image_names, positions, workspace)

    # The radiomics of made-up lesions are not extracted from scans. They are passed in like the columns of a table.
    recipe = Recipe.for_saved_model(model, staged.cohort.benchmark)
    inputs = replace(recipe.inputs, images=image_names, precomputed=bool(staged.cohort.lesions[0].features))
    plan = Plan(replace(recipe, inputs=inputs, radiomics_params={}), staged, weights)

    split = external_split((), staged.cohort.patients)
    task = workspace.task(predict_plainly, plan.split_data(split).with_weights(weights), plan.code)
    run = EntryRun(plan, [])
    run.name = PROGRESS_TITLE
    run.jobs = [SplitJob(split, task, plan.held_out(split))]
    return run


def _stage_made_up_cohort(
    made_up: MadeUpAnswers,
    inputs: ModelInputs,
    image_names: Sequence[str],
    positions: Sequence[int],
    workspace: Workspace,
) -> StagedCohort:
    """Makes a cohort with one patient for each position, and stages and aligns its scans."""
    has_masks = "mask" in inputs.given or "mask_slices" in inputs.given
    lesions = [_table_lesion(made_up, inputs, position, row) for row, position in enumerate(positions)]
    if image_names:
        scans = workspace.task(made_up_scans, MadeUpScans(lesions=made_up.lesions, images=len(image_names)))
        workspace.require(PROGRESS_TITLE, [scans])
        lesions = [
            _with_scans(lesion, scans.folder, position, image_names, has_masks=has_masks)
            for lesion, position in zip(lesions, positions, strict=True)
        ]

    # Each image has a mask of its own, so that none is registered.
    columns = {name: ImageColumns(image=name, mask="mask" if has_masks else None) for name in image_names}
    benchmark = Benchmark.model_validate({"name": "made-up", "table": "", "patient": "patient", "images": columns})
    staged, problems = stage_cohort(Cohort(benchmark, Path("made-up"), lesions, exclusions={}), workspace)
    if problems:
        raise InputError(problems)
    staged.align(lesions)
    return staged


def _table_lesion(made_up: MadeUpAnswers, inputs: ModelInputs, position: int, row: int) -> Lesion:
    """Gives the made-up lesion at this position as a row of a table, without scans."""
    columns: dict[str, Sequence[float | str | None]] = {**made_up.columns, **made_up.radiomics}
    values: dict[str, float | str | None] = {}
    for name, cells in columns.items():
        is_empty_number = cells[position] is None and name not in inputs.categories
        values[name] = math.nan if is_empty_number else cells[position]

    feature_names = [*inputs.features, *made_up.radiomics]
    feature_positions = {name: index for index, name in enumerate(feature_names)}
    feature_values = np.array([values[name] for name in feature_names], float)
    return Lesion(
        row=row,
        patient=str(row),
        name="",
        label=None,
        site="",
        images={},
        masks={},
        clinical={name: values[name] for name in inputs.clinical},
        features=FeatureRow(feature_positions, feature_values),
        comparator_values={inputs.size: float(np.float64(values[inputs.size]))} if inputs.size else {},
    )


def _with_scans(lesion: Lesion, folder: Path, position: int, image_names: Sequence[str], *, has_masks: bool) -> Lesion:
    """Adds to a lesion the files that `made_up_scans` wrote into `folder` for this position."""
    mask_path = folder / MASK_FILE.format(lesion=position)
    images = {}
    masks = {}
    for index, name in enumerate(image_names):
        scan_path = folder / SCAN_FILE.format(lesion=position, image=index)
        images[name] = ImageSource(scan_path, VolumeSelector(modality(name)))
        if has_masks:
            masks[name] = MaskSource(mask_path, segment=None, drawn_on=images[name])
    return replace(lesion, images=images, masks=masks)
