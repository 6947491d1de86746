"""What each model used, from what the entries recorded in each fold."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations
from statistics import mean, median, stdev
from typing import Any

from harness.report.document import charts, privacy
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.leaderboard import segmented_region
from harness.results.folder import StoredRun

SHOWN, DRAWN = 5, 8
SEGMENTATION = ("dice_foreground", "dice_mean", "miou", "accuracy", "kappa")
SEGMENTATION_TITLES = ("Entry", "Region", "Dice, foreground", "Dice, mean", "mIoU", "Accuracy", "Kappa")


def blocks(run: StoredRun) -> Iterator[Block]:
    shown = privacy.name_filter(run)
    if any(row.fitted for row in run.rows):
        yield "From what the entries recorded in the first repeat. An entry absent from a table recorded no such thing."
    yield from _importance(run, shown)
    yield from _selections(run, shown)
    if rows := list(_weights(run, shown)):
        caption = "The weight of each image or block of features, over the folds that had it."
        yield TableBlock("weights", caption, ["Entry", "Record", "Input", "Folds", "Mean", "SD"], rows)
    masks = {row.name: row.segmentation for row in run.rows if row.segmentation}
    if rows := [[name, segmented_region(own), *map(own.get, SEGMENTATION)] for name, own in masks.items()]:
        caption = (
            "Segmentation, as means over the held-out scans that have a mask. All but the foreground Dice and kappa "
            "count the background, which flatters a small lesion."
        )
        yield TableBlock("segmentation", caption, SEGMENTATION_TITLES, rows)
    if rows := [[row.name, shown(name), *values] for row in run.rows for name, values in row.counts.items()]:
        folds = [f"Fold {fold}" for fold in range(run.results.folds)]
        formats = dict.fromkeys(folds, "{:g}".format)
        yield TableBlock("recorded", "Other numbers recorded.", ["Entry", "Record", *folds], rows, formats, folded=True)


def _importance(run: StoredRun, shown: Callable[[str], str]) -> Iterator[Block]:
    found = {row.name: run.entries[row.name].importance for row in run.rows}
    on_columns = (row.name for row in run.rows if {"radiomics", "clinical"} & set(row.given))
    if lacking := [name for name in on_columns if not found[name]]:
        yield f"Not tested for the inputs that mattered, as after a run without a report: {', '.join(lacking)}."
    if unmoved := [name for name in found if found[name] and not run.entries[name].inputs_that_mattered]:
        yield f"No input that was tested changed a probability of: {', '.join(unmoved)}."
    found = {name: tested for name, tested in found.items() if run.entries[name].inputs_that_mattered}
    if not found:
        return
    heights = [min(len(own), DRAWN) + 1 for own in found.values()]
    figure = charts.blank(0.7 + 0.3 * len(heights) + 0.125 * sum(heights))
    panels = figure.subplots(len(found), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for panel, (name, own) in zip(panels, found.items(), strict=True):
        top = own[:DRAWN]
        panel.barh(range(len(top)), [100 * row.change for row in top], color=charts.BLUE)
        names = [f"{charts.label(shown(row.name), 66, 1)} ({row.folds})" for row in top]
        panel.set_yticks(range(len(top)), names, size=6.5)
        panel.set(title=charts.label(name, 40, 1), ylim=(len(top) - 0.4, -0.6))
    panels[-1].set_xlabel("Change of the probability (percentage points)")
    caption = (
        "Which inputs mattered on held-out patients: the mean change of their probability when one input is replaced "
        "by its typical value in training. In brackets, the folds in which the input was tested. A fold tests up to 30 "
        "inputs: those that the entry selected, or else those most related to the label in training. Inputs that "
        "carry the same information share their effect, and an effect is not a cause."
    )
    rows = [[name, shown(row.name), *row[1:]] for name, own in found.items() for row in own]
    header = ["Entry", "Input", "Folds", "Mean change of the probability", "AUC lost"]
    yield Chart("importance", caption, figure, TableBlock("importance", "", header, rows))


def _selections(run: StoredRun, shown: Callable[[str], str]) -> Iterator[Block]:
    stability, top, every = [], [], []
    for name in (row.name for row in run.rows):
        recorded = [fold.get("selected_features") for fold in run.entries[name].fold_records]
        if not any(isinstance(own, list) for own in recorded):
            continue
        # A fold that recorded nothing is not a fold that chose nothing.
        folds = [set(map(str, own)) for own in recorded if isinstance(own, list)]
        times = Counter(feature for fold in folds for feature in fold)
        overlaps = [len(a & b) / len(a | b) for a, b in combinations(folds, 2) if a | b]
        always = sum(number == len(folds) for number in times.values())
        overlap = mean(overlaps) if overlaps else None
        stability.append([name, len(folds), median(map(len, folds)), len(times), always, overlap])
        ranked = sorted(((shown(f), n) for f, n in times.items()), key=lambda item: (-item[1], item[0]))
        rows = [[name, feature, number, len(folds)] for feature, number in ranked]
        top += rows[:SHOWN]
        every += rows
    if stability:
        yield TableBlock(
            "selection_stability",
            "Stability of feature selection. Jaccard is the mean overlap of two folds' choices, from 0 to 1. Folds "
            "share most of their training patients, so a new cohort would overlap less.",
            ["Entry", "Folds", "Median a fold", "In any fold", "In every fold", "Jaccard"],
            stability,
            {"Median a fold": "{:g}".format},
        )
    header = ["Entry", "Feature", "Folds that chose it", "Folds"]
    if top:
        caption = f"Up to {SHOWN} of each entry's most often selected features; ties are in alphabetical order."
        yield TableBlock("top_selected_features", caption, header, top)
    if len(every) > len(top):
        yield TableBlock("selected_features", "All selected features.", header, every, folded=True)


def _weights(run: StoredRun, shown: Callable[[str], str]) -> Iterator[list[Any]]:
    for name in (row.name for row in run.rows):
        found: dict[tuple[str, str], list[float]] = {}
        for fold in run.entries[name].fold_records:
            for record, weights in fold.items():
                if record.endswith("_weights") and isinstance(weights, dict):
                    for key, weight in weights.items():
                        if isinstance(weight, int | float):
                            found.setdefault((record, key), []).append(float(weight))
        for (record, key), own in found.items():
            yield [name, shown(record), shown(key), len(own), mean(own), stdev(own) if len(own) > 1 else None]
