"""Draws the features that each pipeline chose, as Biondi's Figure 2 does."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.document import charts
from harness.studies.leakage_features import ChosenFeature

_MARGIN_INCHES = 0.6
"""The height that is added once for the whole figure, and once more for each panel."""
_INCHES_PER_BAR = 0.15
_FEATURE_NAME_LETTERS = 75


def draw_chosen_features(chosen_features: Sequence[ChosenFeature]) -> Figure:
    """Draws a panel for each pipeline, with a bar for each of its features."""
    chosen_by_pipeline: dict[str, list[ChosenFeature]] = {}
    for choice in chosen_features:
        chosen_by_pipeline.setdefault(choice.pipeline, []).append(choice)

    panel_heights = [_MARGIN_INCHES + _INCHES_PER_BAR * len(chosen) for chosen in chosen_by_pipeline.values()]
    figure = charts.blank_figure(_MARGIN_INCHES + sum(panel_heights))
    panels = figure.subplots(len(chosen_by_pipeline), sharex=True)
    for panel, (pipeline_title, chosen) in zip(panels, chosen_by_pipeline.items(), strict=True):
        _draw_bars(panel, pipeline_title, chosen)
    figure.supxlabel("Absolute ridge coefficient, mean and SD. In brackets: the share of splits that chose the feature")
    return figure


def _draw_bars(panel: Axes, title: str, chosen: Sequence[ChosenFeature]) -> None:
    positions = range(len(chosen))
    means = [choice.coefficient for choice in chosen]
    deviations = [choice.sd for choice in chosen]
    panel.barh(positions, means, xerr=deviations, color=charts.BLUE)
    names = [
        f"{charts.wrap_label(choice.feature, _FEATURE_NAME_LETTERS, lines=1)} ({choice.share_of_splits:.0%})"
        for choice in chosen
    ]
    panel.set_yticks(positions, names, size=6)
    panel.set(title=title, ylim=(len(chosen) - 0.4, -0.6))  # The first feature is at the top.
