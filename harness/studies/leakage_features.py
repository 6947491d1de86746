"""Which features each pipeline chose: the counterpart of Biondi's Figure 2."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from harness.report.document import charts
from harness.studies.folder import CsvRow


def most_chosen(pipeline: str, selections: Sequence[Mapping[str, float]]) -> list[CsvRow]:
    """As many as one split chooses. A coefficient's mean is over the splits that chose its feature."""
    sizes: dict[str, list[float]] = {}
    for selection in selections:
        for name, size in selection.items():
            sizes.setdefault(name, []).append(size)
    ranked = sorted(sizes, key=lambda name: (-len(sizes[name]), -np.mean(sizes[name])))[: len(selections[0])]
    return [
        {"pipeline": pipeline, "feature": name, "share_of_splits": len(sizes[name]) / len(selections)}
        | {"coefficient": float(np.mean(sizes[name])), "sd": float(np.std(sizes[name]))}
        for name in ranked
    ]


def by_region(chosen: Mapping[str, Sequence[CsvRow]], regions: Sequence[str]) -> list[CsvRow]:
    """`regions` are the beginnings of the features' names, such as `ct_portal_zot`."""
    return [
        {"pipeline": pipeline} | {own: sum(row["feature"].startswith(f"{own}_") for row in rows) for own in regions}
        for pipeline, rows in chosen.items()
    ]


def figure(chosen: Mapping[str, Sequence[CsvRow]]) -> Figure:
    drawn = charts.blank(0.6 + sum(0.6 + 0.15 * len(rows) for rows in chosen.values()))
    for panel, (pipeline, rows) in zip(drawn.subplots(len(chosen), sharex=True), chosen.items(), strict=True):
        panel.barh(range(len(rows)), [r["coefficient"] for r in rows], xerr=[r["sd"] for r in rows], color=charts.BLUE)
        names = [f"{charts.label(row['feature'], 75, 1)} ({row['share_of_splits']:.0%})" for row in rows]
        panel.set_yticks(range(len(rows)), names, size=6)
        panel.set(title=pipeline, ylim=(len(rows) - 0.4, -0.6))
    drawn.supxlabel("Absolute ridge coefficient, mean and SD. In brackets: the share of splits that chose the feature")
    return drawn
