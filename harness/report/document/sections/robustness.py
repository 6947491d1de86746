"""How much the features depend on who drew the mask, and on the site."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.files import read_json
from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.results.folder import StoredRun
from harness.wording import count

GOOD_ICC, TELLING_AUC = 0.75, 0.7
SITE_REMAINS = (
    "A forest still told the site after ComBat. ComBat evens out means and variances only. It leaves features with "
    "tied values as they are, and on skewed features it can make the sites easier to tell apart. A model of trees or a "
    "network may therefore still use the site."
)


def blocks(run: StoredRun) -> Iterator[Block]:
    yield from agreement(run)
    yield from site_effect(run)


def _stored(run: StoredRun, kind: str) -> dict[str, tuple[Any, list[str]]]:
    """By key: the content, and the entries that share it."""
    users: dict[str, list[str]] = {}
    for row in run.rows:
        for key in filter(lambda own: run.association_path(own).exists(), getattr(run.entries[row.name], kind)):
            users.setdefault(key, []).append(row.name)
    return {key: (read_json(run.association_path(key)), names) for key, names in users.items()}


def agreement(run: StoredRun) -> Iterator[Block]:
    dice, kind = [p.dice for p in run.cohort.patients if p.dice is not None], run.cohort.second_masks
    if not kind or len(dice) < LEAST_PATIENTS:
        return
    low, median, high = np.percentile(dice, [25, 50, 75]).tolist()
    who = (
        "A second reader outlined" if kind == "second reader" else "Perturbed masks, not a second reader, stood in for"
    )
    text = (
        f"{who} {count(len(dice), 'patient')}. The median Dice coefficient was {median:.2f} (quartiles "
        f"{low:.2f}–{high:.2f})."
    )
    # Entries whose settings are alike for a feature share its row.
    found = {(name, *own) for features, _ in _stored(run, "agreements").values() for name, own in features.items()}
    rows = sorted(
        ([run.titles.get(name, name), *own, kind] for name, *own in found), key=lambda row: (row[0], row[1] or 0)
    )
    if iccs := np.array([row[1] for row in rows if row[1] is not None]).tolist():
        good = sum(icc >= GOOD_ICC for icc in iccs)
        text += (
            f" Of {count(len(iccs), 'feature')}, {good} had an ICC of at least {GOOD_ICC}; the median was "
            f"{np.median(iccs):.2f}."
        )
    yield text
    header = ["masks", "patients", "dice_median", "dice_q1", "dice_q3"]
    yield TableBlock(
        "reader_dice", f"Overlap with the {kind}.", header, [[kind, len(dice), median, low, high]], folded=True
    )
    if not iccs:
        return
    figure = charts.blank(2.4, charts.COLUMN)
    panel = figure.add_subplot(xlabel=f"ICC(2,1), {kind}", ylabel="Features")
    panel.hist(np.clip(iccs, 0, 1), np.linspace(0, 1, 21).tolist(), color=charts.BLUE, edgecolor="white")
    panel.axvline(GOOD_ICC, color=charts.ORANGE, linestyle="--", linewidth=0.9)
    yield Chart(
        "reader_agreement", f"Each feature's ICC. One below 0 is drawn as 0, and the dashed line is {GOOD_ICC}.", figure
    )
    caption = "ICC(2,1) with its 95% interval, on all development lesions with two masks. Each fold computes its own."
    yield TableBlock(
        "reader_agreement", caption, ["feature", "icc", "ci_low", "ci_high", "lesions", "masks"], rows, folded=True
    )


def site_remains(run: StoredRun) -> bool:
    effects = (effect for own, _ in _stored(run, "site_effects").values() for effect in own["effects"])
    return any(stage == "after" and (forest_auc or 0) > TELLING_AUC for stage, _, forest_auc, _ in effects)


def site_effect(run: StoredRun) -> Iterator[Block]:
    rows = [
        [", ".join(names), own["features"], own["sites"], own["patients"], *effect]
        for own, names in _stored(run, "site_effects").values()
        for effect in own["effects"]
    ]
    if rows:
        caption = (
            "How well the features tell the site, before and after ComBat. The AUCs are those of a logistic regression "
            "and of a random forest on held-out patients, where 0.5 is chance. The share is of the features that "
            "differ between sites (Kruskal–Wallis, p < 0.05), where 0.05 is chance."
        )
        header = ["entries", "features", "sites", "patients", "stage", "auc", "forest_auc", "share_differing"]
        yield TableBlock("site_effect", caption, header, rows)
        yield from unharmonised(run)
        if site_remains(run):
            yield SITE_REMAINS


def unharmonised(run: StoredRun) -> Iterator[str]:
    for effect, entries in _stored(run, "site_effects").values():
        if "unharmonised" in effect:  # Before 0.3.0, tied features were harmonised too.
            yield (
                f"For {', '.join(entries)}, ComBat left {effect['unharmonised']} of "
                f"{count(effect['features'], 'feature')} unharmonised because of tied values. This count is from all "
                "development patients; each fold decided from its own training patients."
            )
