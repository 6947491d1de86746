"""What each model used, from what the entries recorded in each fold."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import mean, median, stdev
from typing import Any

from matplotlib.figure import Figure

from harness.report.document import charts, privacy
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.document.privacy import PublicName
from harness.report.leaderboard import segmented_region
from harness.results.folder import StoredRun
from harness.results.records import EntryRecord, Importance
from harness.results.schema import ScoredRow

MOST_DRAWN_INPUTS = 8
TOP_SELECTED_FEATURES = 5
SEGMENTATION_TITLES = {
    "dice_foreground": "Dice, foreground",
    "dice_mean": "Dice, mean",
    "miou": "mIoU",
    "accuracy": "Accuracy",
    "kappa": "Kappa",
}


def blocks(run: StoredRun) -> Iterator[Block]:
    public_name = privacy.public_names(run)
    records = {row.name: run.entries[row.name] for row in run.rows}
    if any(row.fitted for row in run.rows):
        yield "From what the entries recorded in the first repeat. An entry absent from a table recorded no such thing."
    yield from _importance_blocks(run.rows, records, public_name)
    yield from _selection_tables(records, public_name)
    tables = (
        _weight_table(records, public_name),
        _segmentation_table(run.rows),
        _recorded_numbers_table(run.rows, run.results.folds, public_name),
    )
    yield from (table for table in tables if table.rows)


def _importance_blocks(
    rows: Sequence[ScoredRow], records: Mapping[str, EntryRecord], public_name: PublicName
) -> Iterator[Block]:
    """Shows which inputs mattered to each entry, and names the entries for which that cannot be shown."""
    untested = []
    unaffected = []
    importance_by_entry = {}
    for row in rows:
        record = records[row.name]
        if record.inputs_that_mattered:
            importance_by_entry[row.name] = record.importance
        elif record.importance:
            unaffected.append(row.name)
        elif "radiomics" in row.given or "clinical" in row.given:
            untested.append(row.name)
    if untested:
        yield f"Not tested for the inputs that mattered, as after a run without a report: {', '.join(untested)}."
    if unaffected:
        yield f"No input that was tested changed a probability of: {', '.join(unaffected)}."
    if importance_by_entry:
        yield _importance_chart(importance_by_entry, public_name)


def _importance_chart(importance_by_entry: Mapping[str, Sequence[Importance]], public_name: PublicName) -> Chart:
    caption = (
        "Which inputs mattered on held-out patients: the mean change of their probability when one input is replaced "
        "by its typical value in training. In brackets, the folds in which the input was tested. A fold tests up to 30 "
        "inputs: those that the entry selected, or else those most related to the label in training. Inputs that "
        "carry the same information share their effect, and an effect is not a cause."
    )
    rows = []
    for entry, inputs in importance_by_entry.items():
        rows += [[entry, public_name(tested.name), tested.folds, tested.change, tested.auc_loss] for tested in inputs]
    header = ["Entry", "Input", "Folds", "Mean change of the probability", "AUC lost"]
    leading_inputs = {entry: inputs[:MOST_DRAWN_INPUTS] for entry, inputs in importance_by_entry.items()}
    figure = _draw_importance(leading_inputs, public_name)
    return Chart("importance", caption, figure, TableBlock("importance", "", header, rows))


def _draw_importance(importance_by_entry: Mapping[str, Sequence[Importance]], public_name: PublicName) -> Figure:
    """Draws a panel for each entry, with a bar for each input."""
    heights_in_bars = [len(inputs) + 1 for inputs in importance_by_entry.values()]
    figure = charts.blank_figure(0.7 + 0.3 * len(heights_in_bars) + 0.125 * sum(heights_in_bars))
    figure.subplots(len(importance_by_entry), sharex=True, height_ratios=heights_in_bars)
    for panel, (entry, inputs) in zip(figure.axes, importance_by_entry.items(), strict=True):
        positions = range(len(inputs))
        panel.barh(positions, [100 * tested.change for tested in inputs], color=charts.BLUE)
        labels = [
            f"{charts.wrap_label(public_name(tested.name), width=66, lines=1)} ({tested.folds})" for tested in inputs
        ]
        panel.set_yticks(positions, labels, size=6.5)
        panel.set(title=charts.wrap_label(entry, width=40, lines=1), ylim=(len(inputs) - 0.4, -0.6))
    figure.axes[-1].set_xlabel("Change of the probability (percentage points)")
    return figure


def _selection_tables(records: Mapping[str, EntryRecord], public_name: PublicName) -> Iterator[TableBlock]:
    """Shows how much the folds agree on the features that they select, and which they select most often."""
    stability_rows = []
    top_rows = []
    all_rows = []
    for entry, record in records.items():
        selections = _selections_by_fold(record)
        if not selections:
            continue
        stability_rows.append([entry, *_stability_cells(selections)])
        ranked = _most_often_selected(selections, public_name)
        rows = [[entry, feature, folds, len(selections)] for feature, folds in ranked]
        top_rows += rows[:TOP_SELECTED_FEATURES]
        all_rows += rows
    if stability_rows:
        yield TableBlock(
            "selection_stability",
            "Stability of feature selection. Jaccard is the mean overlap of two folds' choices, from 0 to 1. Folds "
            "share most of their training patients, so a new cohort would overlap less.",
            ["Entry", "Folds", "Median a fold", "In any fold", "In every fold", "Jaccard"],
            stability_rows,
            formats={"Median a fold": "{:g}".format},
        )
    header = ["Entry", "Feature", "Folds that chose it", "Folds"]
    if top_rows:
        caption = (
            f"Up to {TOP_SELECTED_FEATURES} of each entry's most often selected features; ties are in alphabetical "
            "order."
        )
        yield TableBlock("top_selected_features", caption, header, top_rows)
    if len(all_rows) > len(top_rows):
        yield TableBlock("selected_features", "All selected features.", header, all_rows, folded=True)


def _selections_by_fold(record: EntryRecord) -> list[set[str]]:
    """Gives the features that each fold selected. A fold that recorded nothing is left out, and not taken as empty."""
    selections = []
    for fold_record in record.fold_records:
        features = fold_record.get("selected_features")
        if isinstance(features, list):
            selections.append({str(feature) for feature in features})
    return selections


def _stability_cells(selections: Sequence[set[str]]) -> list[float | None]:
    """Summarises the folds' selections in five numbers.

    They are the number of folds, the median number of features in a fold, the numbers of features that any fold and
    that every fold selected, and the mean Jaccard index of two folds.
    """
    median_size = median(len(selection) for selection in selections)
    in_any_fold = set.union(*selections)
    in_every_fold = set.intersection(*selections)
    jaccard_indices = [
        len(first & second) / len(first | second) for first, second in combinations(selections, 2) if first or second
    ]
    mean_jaccard = mean(jaccard_indices) if jaccard_indices else None
    return [len(selections), median_size, len(in_any_fold), len(in_every_fold), mean_jaccard]


def _most_often_selected(selections: Sequence[set[str]], public_name: PublicName) -> list[tuple[str, int]]:
    """Pairs each feature with the number of folds that selected it. Sorts by that number, falling, and then by name."""
    folds_by_feature = Counter(feature for selection in selections for feature in selection)
    by_name = sorted((public_name(feature), folds) for feature, folds in folds_by_feature.items())
    return sorted(by_name, key=lambda feature_and_folds: feature_and_folds[1], reverse=True)


def _weight_table(records: Mapping[str, EntryRecord], public_name: PublicName) -> TableBlock:
    rows = []
    for entry, record in records.items():
        for (record_name, input_name), weights in _weights_over_folds(record.fold_records).items():
            spread = stdev(weights) if len(weights) > 1 else None
            rows.append([entry, public_name(record_name), public_name(input_name), len(weights), mean(weights), spread])
    caption = "The weight of each image or block of features, over the folds that had it."
    return TableBlock("weights", caption, ["Entry", "Record", "Input", "Folds", "Mean", "SD"], rows)


def _weights_over_folds(fold_records: Sequence[Mapping[str, Any]]) -> dict[tuple[str, str], list[float]]:
    """Collects the numbers of records such as `block_weights = {"rim": 0.4}`, by the record's and the input's name."""
    weights: dict[tuple[str, str], list[float]] = {}
    for fold_record in fold_records:
        for record_name, value in fold_record.items():
            if not (record_name.endswith("_weights") and isinstance(value, dict)):
                continue
            for input_name, weight in value.items():
                if isinstance(weight, int | float):
                    weights.setdefault((record_name, input_name), []).append(float(weight))
    return weights


def _segmentation_table(rows: Sequence[ScoredRow]) -> TableBlock:
    cells = []
    for row in rows:
        if row.segmentation:
            measures = [row.segmentation.get(key) for key in SEGMENTATION_TITLES]
            cells.append([row.name, segmented_region(row.segmentation), *measures])
    caption = (
        "Segmentation, as means over the held-out scans that have a mask. All but the foreground Dice and kappa "
        "count the background, which flatters a small lesion."
    )
    return TableBlock("segmentation", caption, ["Entry", "Region", *SEGMENTATION_TITLES.values()], cells)


def _recorded_numbers_table(rows: Sequence[ScoredRow], folds: int, public_name: PublicName) -> TableBlock:
    cells = []
    for row in rows:
        cells += [[row.name, public_name(name), *by_fold] for name, by_fold in row.counts.items()]
    fold_titles = [f"Fold {fold}" for fold in range(folds)]
    formats = dict.fromkeys(fold_titles, "{:g}".format)
    header = ["Entry", "Record", *fold_titles]
    return TableBlock("recorded", "Other numbers recorded.", header, cells, formats, folded=True)
