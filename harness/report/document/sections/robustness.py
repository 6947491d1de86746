"""How much the features depend on who drew the mask, and on the site.

The paragraphs are in `templates/robustness.jinja`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.files import read_json
from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.report.document.templating import Prose
from harness.results.folder import StoredRun
from harness.results.records import CohortRecord, EntryRecord

PROSE = Prose("robustness.jinja")
GOOD_ICC = 0.75
"""The report counts the features whose intraclass correlation (ICC) between the two masks is at least this."""
SITE_REMAINS_ABOVE_AUC = 0.7
"""If a random forest predicts the site from the features with an AUC above this, a site effect remains."""


class _DiceSummary(NamedTuple):
    """The overlap between the first and the second masks."""

    patients: int
    median: float
    lower_quartile: float
    upper_quartile: float


class _FeatureIcc(NamedTuple):
    """How well a feature agrees between the first and the second masks. None where that cannot be computed."""

    feature: str
    icc: float | None
    ci_low: float | None
    ci_high: float | None
    lesions: int


class _SharedStatistics(NamedTuple):
    """A stored file of statistics on a set of features, with the entries that use those features."""

    content: dict[str, Any]
    entries: list[str]


def blocks(run: StoredRun) -> Iterator[Block]:
    yield from agreement_blocks(run)
    yield from site_effect_blocks(run)


def agreement_blocks(run: StoredRun) -> Iterator[Block]:
    """Shows how well the masks, and the features from them, agree with a second set of masks."""
    dice = _dice_summary(run.cohort)
    if dice is None:
        return
    second_masks = run.cohort.second_masks
    yield agreement_text(run)
    header = ["masks", "patients", "dice_median", "dice_q1", "dice_q3"]
    yield TableBlock("reader_dice", f"Overlap with the {second_masks}.", header, [[second_masks, *dice]], folded=True)

    features = _feature_iccs(run)
    iccs = [feature.icc for feature in features if feature.icc is not None]
    if not iccs:
        return
    yield _icc_histogram(iccs, f"ICC(2,1), {second_masks}")
    caption = "ICC(2,1) with its 95% interval, on all development lesions with two masks. Each fold computes its own."
    header = ["feature", "icc", "ci_low", "ci_high", "lesions", "masks"]
    rows = [[*feature, second_masks] for feature in features]
    yield TableBlock("reader_agreement", caption, header, rows, folded=True)


def agreement_text(run: StoredRun) -> str:
    """Sums up the agreement with the second masks. It is empty where too few patients have one."""
    dice = _dice_summary(run.cohort)
    if dice is None:
        return ""
    iccs = [feature.icc for feature in _feature_iccs(run) if feature.icc is not None]
    return PROSE.text(
        "agreement",
        second_masks=run.cohort.second_masks,
        dice=dice,
        features=len(iccs),
        good_features=sum(icc >= GOOD_ICC for icc in iccs),
        good_icc=GOOD_ICC,
        median_icc=np.median(iccs) if iccs else None,
    )


def site_effect_blocks(run: StoredRun) -> Iterator[Block]:
    """Shows how well the site can be predicted from the features, before and after ComBat."""
    rows = []
    for content, entries in _site_statistics(run):
        first_cells = [", ".join(entries), content["features"], content["sites"], content["patients"]]
        rows += [[*first_cells, *effect] for effect in content["effects"]]
    if not rows:
        return
    caption = (
        "How well the features tell the site, before and after ComBat. The AUCs are those of a logistic regression "
        "and of a random forest on held-out patients, where 0.5 is chance. The share is of the features that "
        "differ between sites (Kruskal–Wallis, p < 0.05), where 0.05 is chance."
    )
    header = ["entries", "features", "sites", "patients", "stage", "auc", "forest_auc", "share_differing"]
    yield TableBlock("site_effect", caption, header, rows)
    yield from combat_cautions(run)


def combat_cautions(run: StoredRun) -> Iterator[str]:
    """Says how many features ComBat left unchanged, and warns if the site can still be predicted from the features."""
    for content, entries in _site_statistics(run):
        if "unharmonised" in content:  # Files from before 0.3.0 lack this key: tied features were harmonised too.
            yield PROSE.text(
                "unharmonised_features",
                entries=entries,
                unharmonised=content["unharmonised"],
                features=content["features"],
            )
    if site_remains(run):
        yield PROSE.text("site_remains")


def site_remains(run: StoredRun) -> bool:
    """Whether a random forest can still predict the site from some entry's features after ComBat."""
    for statistics in _site_statistics(run):
        for stage, _logistic_auc, forest_auc, _share_differing in statistics.content["effects"]:
            if stage == "after" and forest_auc is not None and forest_auc > SITE_REMAINS_ABOVE_AUC:
                return True
    return False


def _dice_summary(cohort: CohortRecord) -> _DiceSummary | None:
    """Summarises the Dice coefficients. None where too few patients have a second mask for that to be shown."""
    coefficients = [patient.dice for patient in cohort.patients if patient.dice is not None]
    if not cohort.second_masks or len(coefficients) < LEAST_PATIENTS:
        return None
    lower_quartile, median, upper_quartile = np.percentile(coefficients, [25, 50, 75]).tolist()
    return _DiceSummary(len(coefficients), median, lower_quartile, upper_quartile)


def _feature_iccs(run: StoredRun) -> list[_FeatureIcc]:
    """Lists each feature's ICC, sorted by the feature's title. Identical results of several entries are listed once."""
    distinct_features = set()
    for statistics in _read_statistics(run, lambda entry: entry.agreements):
        for name, values in statistics.content.items():
            distinct_features.add(_FeatureIcc(run.titles.get(name, name), *values))
    return sorted(distinct_features, key=lambda item: (item.feature, item.icc or 0))


def _icc_histogram(iccs: Sequence[float], x_label: str) -> Chart:
    figure = charts.blank_figure(2.4, charts.COLUMN_WIDTH)
    panel = figure.add_subplot(xlabel=x_label, ylabel="Features")
    bin_edges = np.linspace(0, 1, 21).tolist()
    panel.hist(np.clip(iccs, 0, 1), bin_edges, color=charts.BLUE, edgecolor="white")
    panel.axvline(GOOD_ICC, color=charts.ORANGE, linestyle="--", linewidth=0.9)
    caption = f"Each feature's ICC. One below 0 is drawn as 0, and the dashed line is {GOOD_ICC}."
    return Chart("reader_agreement", caption, figure)


def _site_statistics(run: StoredRun) -> list[_SharedStatistics]:
    return _read_statistics(run, lambda entry: entry.site_effects)


def _read_statistics(run: StoredRun, keys_of: Callable[[EntryRecord], list[str]]) -> list[_SharedStatistics]:
    """Reads, once each, the files whose keys `keys_of` takes from the entries' records. A missing file is skipped."""
    entries_by_key: dict[str, list[str]] = {}
    for row in run.rows:
        for key in keys_of(run.entries[row.name]):
            if run.association_path(key).exists():
                entries_by_key.setdefault(key, []).append(row.name)
    return [_SharedStatistics(read_json(run.association_path(key)), entries) for key, entries in entries_by_key.items()]
