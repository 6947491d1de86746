"""How the entries were trained: the settings that each fold chose, what else was tried, and the loss curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from harness.names import ALL_PATIENTS_SPLIT, EXTERNAL_SPLIT, SplitName
from harness.privacy import without_paths
from harness.report.document import charts, privacy
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.results.folder import StoredRun
from harness.results.schema import ScoredRow

SPLIT_TITLES = {ALL_PATIENTS_SPLIT: "all development patients", EXTERNAL_SPLIT: "the model for the external sites"}
LOSS_KINDS = {"validation_loss": "validation", "loss": "training"}
"""The kind of a loss, by the ending of its record's name. The longer ending must be tried first."""
LOSS_STYLES: dict[str, dict[str, Any]] = {
    "training": {"color": charts.BLUE, "linestyle": "-"},
    "validation": {"color": charts.ORANGE, "linestyle": "--"},
}


class _TrainingStage(NamedTuple):
    """One stage of an entry's training, such as its pretraining. An entry's only stage may have an empty name."""

    entry: str
    name: str


class _LossCurve(NamedTuple):
    """The training loss or the validation loss of one fold."""

    fold: int
    kind: str
    points: np.ndarray
    """Each row has the share of the training that is done, and the loss."""


def blocks(run: StoredRun) -> Iterator[Block]:
    for table in (_chosen_settings_table(run.rows), _sweep_table(run.rows)):
        if table.rows:
            yield table
    if curves_by_stage := _loss_curves(run):
        yield _loss_chart(curves_by_stage)


def _chosen_settings_table(rows: Sequence[ScoredRow]) -> TableBlock:
    cells = []
    for row in rows:
        if row.search is None:
            continue
        for split_name, chosen in row.search.chosen.items():
            split = SplitName.parse(split_name)
            split_title = SPLIT_TITLES.get(split, f"fold {split.fold}")
            settings = ", ".join(f"{name} = {value}" for name, value in chosen.settings.items())
            cells.append([row.name, split_title, without_paths(settings), chosen.inner_auc])
    caption = (
        "The settings that each fold of the first repeat chose, by cross-validation within its training patients. "
        "The inner AUC is the best of those tried, so do not report it as performance."
    )
    return TableBlock("chosen_settings", caption, ["Entry", "Split", "Chosen", "Inner AUC"], cells)


def _sweep_table(rows: Sequence[ScoredRow]) -> TableBlock:
    """Tabulates the best row of each entry that has several, with the AUC that choosing it has probably added."""
    cells = [[row.name, row.auc, row.best_of.rows, row.tried, row.best_of.optimism] for row in rows if row.best_of]
    caption = (
        "The best row of each entry that has several. The optimism is what choosing it among these rows is likely "
        "to have added to its AUC. Versions that were scored earlier and replaced add more."
    )
    return TableBlock("sweeps", caption, ["Best row", "AUC", "Rows", "Ever scored", "Optimism"], cells)


def _loss_curves(run: StoredRun) -> dict[_TrainingStage, list[_LossCurve]]:
    """Finds the losses among all that the entries recorded in the folds of the first repeat."""
    public_name = privacy.public_names(run)
    curves_by_stage: dict[_TrainingStage, list[_LossCurve]] = {}
    for row in run.rows:
        for fold, fold_record in enumerate(run.entries[row.name].fold_records):
            for stage_name, curve in _curves_of_fold(fold, fold_record):
                stage = _TrainingStage(row.name, public_name(stage_name))
                curves_by_stage.setdefault(stage, []).append(curve)
    return curves_by_stage


def _curves_of_fold(fold: int, fold_record: Mapping[str, Any]) -> Iterator[tuple[str, _LossCurve]]:
    """Gives each loss curve of one fold, with the name of its stage."""
    for record_name, values in fold_record.items():
        stage_and_kind = _parse_loss_name(record_name)
        if stage_and_kind is None:
            continue
        stage_name, kind = stage_and_kind
        points = _parse_points(values)
        if points is not None:
            yield stage_name, _LossCurve(fold, kind, points)


def _parse_loss_name(record_name: str) -> tuple[str, str] | None:
    """Splits a name such as `pretraining_validation_loss` into its stage and its kind. None if it names no loss."""
    for ending, kind in LOSS_KINDS.items():
        if record_name == ending:
            return "", kind
        if record_name.endswith(f"_{ending}"):
            return record_name.removesuffix(f"_{ending}"), kind
    return None


def _parse_points(values: Any) -> np.ndarray | None:
    """Reads losses at even steps, or pairs of a step and a loss, and scales the steps so that the last is 1.

    An entry may record anything, so this gives None for values of another form.
    """
    try:
        points = np.array(values, float)
    except (ValueError, TypeError):
        return None
    if points.ndim == 1:
        steps = np.arange(1, len(points) + 1)
        points = np.column_stack([steps, points])
    if points.shape[1:] != (2,) or len(points) == 0:
        return None
    last_step = points[-1, 0]
    return points / [last_step, 1] if last_step > 0 else None


def _loss_chart(curves_by_stage: Mapping[_TrainingStage, Sequence[_LossCurve]]) -> Chart:
    caption = (
        "The loss during training, with a line for each fold of the first repeat. Validation patients are set aside "
        "from a fold's training patients, so an entry that trains on all of them has no validation loss. The held-out "
        "patients are never watched during training."
    )
    rows = []
    for stage, curves in curves_by_stage.items():
        for curve in curves:
            rows += [[stage.entry, stage.name, curve.fold, curve.kind, *point] for point in curve.points.tolist()]
    points = TableBlock("losses", "", ["Entry", "Stage", "Fold", "Kind", "Share", "Loss"], rows)
    return Chart("losses", caption, _draw_losses(curves_by_stage), points)


def _draw_losses(curves_by_stage: Mapping[_TrainingStage, Sequence[_LossCurve]]) -> Figure:
    titles = [charts.panel_title(stage.entry, stage.name) for stage in curves_by_stage]
    figure, panels = charts.panels(titles, "Share of the training", "Loss")
    legend_lines = {}
    for panel, curves in zip(panels, curves_by_stage.values(), strict=True):
        for curve in curves:
            shares, losses = curve.points.T
            marker = "o" if len(losses) == 1 else ""  # One point makes no line.
            (line,) = panel.plot(shares, losses, linewidth=0.9, marker=marker, **LOSS_STYLES[curve.kind])
            legend_lines[curve.kind] = line
        panel.set(xlim=(0, 1.03), xticks=[0, 0.5, 1])
    figure.legend(list(legend_lines.values()), list(legend_lines), loc="outside upper right", ncols=2)
    return figure
