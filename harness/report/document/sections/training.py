"""How the entries were trained: the settings that each fold chose, what else was tried, and the loss curves."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from harness.privacy import without_paths
from harness.report.document import charts, privacy
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.results.folder import StoredRun

SPLITS = {"all": "all development patients", "external": "the model for the external sites"}
KINDS = {"_validation_loss": "validation", "_loss": "training"}


def blocks(run: StoredRun) -> Iterator[Block]:
    yield from _choices(run)
    yield from _trials(run)
    yield from _losses(run)


def _choices(run: StoredRun) -> Iterator[Block]:
    rows = [
        [row.name, SPLITS.get(split, split.replace("-", " ")), _listed(chosen.settings), chosen.inner_auc]
        for row in run.rows
        for split, chosen in (row.search.chosen if row.search else {}).items()
    ]
    if rows:
        caption = (
            "The settings that each fold of the first repeat chose, by cross-validation within its training patients. "
            "The inner AUC is the best of those tried, so do not report it as performance."
        )
        yield TableBlock("chosen_settings", caption, ["Entry", "Split", "Chosen", "Inner AUC"], rows)


def _listed(settings: dict[str, Any]) -> str:
    return without_paths(", ".join(f"{key} = {value}" for key, value in settings.items()))


def _trials(run: StoredRun) -> Iterator[Block]:
    if rows := [[row.name, row.auc, own.rows, row.tried, own.optimism] for row in run.rows if (own := row.best_of)]:
        caption = (
            "The best row of each entry that has several. The optimism is what choosing it among these rows is likely "
            "to have added to its AUC. Versions that were scored earlier and replaced add more."
        )
        yield TableBlock("sweeps", caption, ["Best row", "AUC", "Rows", "Ever scored", "Optimism"], rows)


def _losses(run: StoredRun) -> Iterator[Block]:
    curves: dict[tuple[str, str], list[tuple[int, str, np.ndarray]]] = {}
    shown = privacy.name_filter(run)
    for row in run.rows:
        for fold, records in enumerate(run.entries[row.name].fold_records):
            for record, values in records.items():
                ending = next((own for own in KINDS if f"_{record}".endswith(own)), None)
                if ending and (points := _points(values)) is not None:
                    stage = shown(f"_{record}".removesuffix(ending)[1:])
                    curves.setdefault((row.name, stage), []).append((fold, KINDS[ending], points))
    if not curves:
        return
    figure, panels = charts.panels([charts.panel_title(*key) for key in curves], "Share of the training", "Loss")
    lines, rows = {}, list[list[Any]]()
    for panel, (key, own) in zip(panels, curves.items(), strict=True):
        for fold, kind, points in own:
            colour, dashes = (charts.BLUE, "-") if kind == "training" else (charts.ORANGE, "--")
            marker = "o" if len(points) == 1 else ""
            (lines[kind],) = panel.plot(*points.T, color=colour, linestyle=dashes, linewidth=0.9, marker=marker)
            rows += ([*key, fold, kind, *point] for point in points.tolist())
        panel.set(xlim=(0, 1.03), xticks=[0, 0.5, 1])
    figure.legend(lines.values(), lines, loc="outside upper right", ncols=2)
    caption = (
        "The loss during training, with a line for each fold of the first repeat. Validation patients are set aside "
        "from a fold's training patients, so an entry that trains on all of them has no validation loss. The held-out "
        "patients are never watched during training."
    )
    yield Chart(
        "losses", caption, figure, TableBlock("losses", "", ["Entry", "Stage", "Fold", "Kind", "Share", "Loss"], rows)
    )


def _points(values: Any) -> np.ndarray | None:
    """From losses at even steps, or from pairs of a step and a loss."""
    with suppress(ValueError, TypeError):
        points = np.array(values, float)
        points = np.column_stack([np.arange(1, len(points) + 1), points]) if points.ndim == 1 else points
        if points.ndim == 2 and points.shape[1] == 2 and len(points) and (last := points[-1, 0]) > 0:
            return points / [last, 1]
    return None
