"""Draws every model's AUC in one figure, with a row for each feature set and a column for each predictor."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from textwrap import fill

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from harness.report.document.drawing_process import in_drawing_process
from harness.studies.grid_design import PREDICTORS, GridDesign
from harness.studies.grid_scores import BY_AUC, NESTED, OPTIMISTIC, GridFindings
from harness.studies.steps.blocks import LASSO, feature_set_name, model_name

_STYLE = {
    "font.size": 8,
    "text.parse_math": False,  # A benchmark's name is text, and not mathematics.
    "svg.hashsalt": "grid",  # Equal results then give equal files.
}
_COLOUR_MAP = "viridis"
"""It brightens steadily, so it can be read without colour vision and in grey."""
_BRIGHT_FROM = 0.5
"""Above this share of the colour scale, a cell's number is black, and otherwise white."""
_WIDTH_INCHES = 10
_MARGIN_INCHES = 1.8
_INCHES_PER_FEATURE_SET = 0.11
_TITLE_LINE_CHARACTERS = 110
_PNG_DPI = 300


def heat_map_files(title: str, design: GridDesign, findings: GridFindings) -> dict[str, bytes]:
    """Gives the figure's files by name. It is drawn in a process of its own, since matplotlib's style is global."""
    return in_drawing_process(_draw_and_save, title, design, findings)


def _draw_and_save(title: str, design: GridDesign, findings: GridFindings) -> dict[str, bytes]:
    svg = BytesIO()
    png = BytesIO()
    with style.context(["default", _STYLE]):
        figure = _draw(title, design, findings)
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.savefig(png, format="png", dpi=_PNG_DPI)
    return {"grid.svg": svg.getvalue(), "grid.png": png.getvalue()}


def _draw(title: str, design: GridDesign, findings: GridFindings) -> Figure:
    auc_by_model = {ranked.model: ranked.performance.metrics.auc for ranked in findings.models}
    estimates = {selection.estimate: selection for selection in findings.selection if selection.rule == BY_AUC}
    optimistic = estimates[OPTIMISTIC]
    nested = estimates[NESTED]
    feature_sets_by_heading = {
        "Without LASSO": [blocks for blocks in design.feature_sets if LASSO not in blocks],
        "With LASSO": [blocks for blocks in design.feature_sets if LASSO in blocks],
    }

    height = _MARGIN_INCHES + _INCHES_PER_FEATURE_SET * len(design.feature_sets)
    figure = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained")
    panels = figure.subplots(1, len(feature_sets_by_heading))
    for panel, (heading, feature_sets) in zip(panels, feature_sets_by_heading.items(), strict=True):
        image = _draw_cells(panel, feature_sets, auc_by_model, outlined_model=optimistic.model)
        _label_panel(panel, heading, feature_sets, rows_per_fusion=len(design.dimensions))
    figure.colorbar(image, ax=panels, label="AUC, mean of the folds", shrink=0.6)  # Both panels have the same scale.

    wrapped_title = fill(f"Grid study: {title}", _TITLE_LINE_CHARACTERS)
    subtitle = (
        f"Best of {len(auc_by_model)} (outlined; optimistic): AUC {optimistic.performance.metrics.auc:.3f}. "
        f"Chosen by inner cross-validation: AUC {nested.performance.metrics.auc:.3f}."
    )
    figure.suptitle(f"{wrapped_title}\n{subtitle}", fontsize=10)
    return figure


def _draw_cells(
    panel: Axes, feature_sets: Sequence[Sequence[str]], auc_by_model: Mapping[str, float], outlined_model: str
) -> AxesImage:
    """Colours a cell for each model, on a scale that spans the whole grid, and writes its AUC into it."""
    aucs = np.array([_aucs_on(blocks, auc_by_model) for blocks in feature_sets])
    lowest_auc = min(auc_by_model.values())
    highest_auc = max(auc_by_model.values())
    image = panel.imshow(aucs, cmap=_COLOUR_MAP, vmin=lowest_auc, vmax=highest_auc, aspect="auto")
    shares_of_scale = np.asarray(image.norm(aucs))
    for (row, column), auc in np.ndenumerate(aucs):
        text_colour = "black" if shares_of_scale[row, column] > _BRIGHT_FROM else "white"
        panel.text(column, row, f"{auc:.2f}", ha="center", va="center", fontsize=7, color=text_colour)
        if model_name(PREDICTORS[column], feature_sets[row]) == outlined_model:
            corner = (column - 0.5, row - 0.5)
            panel.add_patch(Rectangle(corner, width=1, height=1, fill=False, linewidth=2, zorder=3, clip_on=False))
    return image


def _aucs_on(blocks: Sequence[str], auc_by_model: Mapping[str, float]) -> list[float]:
    """Gives each predictor's AUC on one feature set."""
    return [auc_by_model[model_name(predictor, blocks)] for predictor in PREDICTORS]


def _label_panel(panel: Axes, heading: str, feature_sets: Sequence[Sequence[str]], rows_per_fusion: int) -> None:
    """Names the rows and columns, and draws a line above each fusion's rows. The first row has no fusion."""
    for first_row_of_fusion in range(1, len(feature_sets), rows_per_fusion):
        panel.axhline(first_row_of_fusion - 0.5, color="white", linewidth=1.5)
    panel.set_xticks(range(len(PREDICTORS)), PREDICTORS)
    panel.set_yticks(range(len(feature_sets)), [feature_set_name(blocks) for blocks in feature_sets])
    panel.tick_params(length=0, labeltop=True)
    panel.set_title(heading)
