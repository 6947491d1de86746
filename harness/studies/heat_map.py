"""Every model's AUC in one figure: a row a feature set, a column a predictor."""

from io import BytesIO
from textwrap import fill

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from harness.studies.grid_design import PREDICTORS, Design
from harness.studies.grid_scores import BEST, NESTED, GridFindings
from harness.studies.steps.blocks import LASSO


def heat_map_files(title: str, design: Design, findings: GridFindings) -> dict[str, bytes]:
    svg, png = BytesIO(), BytesIO()
    # A benchmark's name is text, not mathematics; and equal results give equal files.
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "grid", "font.size": 8}):
        figure = _draw(title, design, findings)
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.savefig(png, format="png", dpi=300)
    return {"grid.svg": svg.getvalue(), "grid.png": png.getvalue()}


def _draw(title: str, design: Design, findings: GridFindings) -> Figure:
    auc = {row["model"]: row["auc"] for row in findings.models}
    by_auc = {row["estimate"]: row for row in findings.selection if row["rule"] == "auc"}
    panels = {
        "Without LASSO": [parts for parts in design.feature_sets if LASSO not in parts],
        "With LASSO": [parts for parts in design.feature_sets if LASSO in parts],
    }
    figure = Figure(figsize=(10, 1.8 + 0.11 * len(design.feature_sets)), layout="constrained")
    axes = figure.subplots(1, 2)
    for ax, (heading, sets) in zip(axes, panels.items(), strict=True):
        models = [[" + ".join([predictor, *parts]) for predictor in PREDICTORS] for parts in sets]
        values = np.array([[auc[model] for model in row] for row in models])
        # Viridis brightens steadily, so it reads without colour vision and in grey.
        image = ax.imshow(values, cmap="viridis", vmin=min(auc.values()), vmax=max(auc.values()), aspect="auto")
        for (y, x), value in np.ndenumerate(values):
            colour = "black" if image.norm(value) > 0.5 else "white"
            ax.text(x, y, f"{value:.2f}", ha="center", va="center", fontsize=7, color=colour)
            if models[y][x] == by_auc[BEST]["model"]:
                ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, linewidth=2, zorder=3, clip_on=False))
        for first in range(1, len(sets), len(design.dimensions)):
            ax.axhline(first - 0.5, color="white", linewidth=1.5)
        ax.set_xticks(range(len(PREDICTORS)), PREDICTORS)
        ax.set_yticks(range(len(sets)), [" + ".join(parts) for parts in sets])
        ax.tick_params(length=0, labeltop=True)
        ax.set_title(heading)
    figure.colorbar(image, ax=axes, label="AUC, mean of the folds", shrink=0.6)
    figure.suptitle(
        f"{fill(f'Grid study: {title}', 110)}\nBest of {len(auc)} (outlined; optimistic): AUC "
        f"{by_auc[BEST]['auc']:.3f}. Chosen by inner cross-validation: AUC {by_auc[NESTED]['auc']:.3f}.",
        fontsize=10,
    )
    return figure
