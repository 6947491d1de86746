"""Scores the grid: every model, the best of them, and what choosing the best is really worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.stats.auc import cross_validated_auc, holm, paired_difference
from harness.stats.delong import Placements, placements
from harness.stats.metrics import classification_metrics
from harness.studies.grid_design import PAPER_PAIRS
from harness.studies.steps.blocks import ALL, LASSO

METRICS = ("accuracy", "precision", "recall", "f1", "auc", "mean_of_five")
RULES = ("mean_of_five", "auc")
COMPARED = 5
BEST, NESTED = "best on the test folds (optimistic)", "chosen by inner cross-validation"
Rankings = dict[str, list[int]]
"""The models, best first, by each rule."""


@dataclass(frozen=True)
class HeldOut:
    """One split's held-out patients."""

    labels: np.ndarray
    probabilities: np.ndarray
    """A row for each model."""

    def metrics(self, model: int) -> list[float]:
        """In the order of METRICS. Precision is 0 where no one is called positive, as in scikit-learn."""
        found = classification_metrics(self.labels, self.probabilities[model])
        five = [found[name] or 0.0 for name in ("accuracy", "ppv", "sensitivity", "f1")]
        five.append(placements(self.labels, self.probabilities[model]).auc)
        return [*five, sum(five) / len(five)]


@dataclass(frozen=True)
class GridFindings:
    models: list[dict[str, Any]]
    """In the paper's ranking."""
    selection: list[dict[str, Any]]
    comparisons: list[dict[str, Any]]
    paper_pairs: list[dict[str, Any]]


def analyse(names: Sequence[str], outer: Sequence[HeldOut], inner: Sequence[Sequence[HeldOut]]) -> GridFindings:
    """`inner[k]` holds the splits of the patients that `outer[k]` was trained on."""
    rankings = _rankings(outer)
    inner_rankings = [_rankings(splits) for splits in inner]
    models: list[dict[str, Any]] = []
    for model in rankings["mean_of_five"]:
        ranks = {f"rank_by_{rule}": rankings[rule].index(model) + 1 for rule in RULES}
        models.append({"model": names[model], **ranks, **_performance(outer, [model] * len(outer))})
    selection: list[dict[str, Any]] = []
    for rule in RULES:
        best, chosen = rankings[rule][0], [ranking[rule][0] for ranking in inner_rankings]
        ways = (BEST, names[best], [best] * len(outer)), (NESTED, "; ".join(names[m] for m in chosen), chosen)
        selection += ({"rule": rule, "estimate": e, "model": name, **_performance(outer, own)} for e, name, own in ways)
    pairs = [(names.index(own), _plainer(names, own, ALL)) for own in PAPER_PAIRS if own in names]
    paper_pairs = [
        row | dict(zip(("paper_difference", "paper_p"), PAPER_PAIRS[row["model"]], strict=True))
        for row in _differences(names, outer, pairs)
    ]
    return GridFindings(models, selection, _comparisons(names, outer, rankings), paper_pairs)


def _rankings(splits: Sequence[HeldOut]) -> Rankings:
    """Rounding keeps floating-point noise from breaking ties."""
    models = range(len(splits[0].probabilities))
    means = np.mean([[split.metrics(model) for model in models] for split in splits], axis=0).round(12)
    return {rule: np.argsort(-means[:, METRICS.index(rule)], kind="stable").tolist() for rule in RULES}


def _performance(outer: Sequence[HeldOut], model_of_fold: Sequence[int]) -> dict[str, float]:
    folds = list(zip(outer, model_of_fold, strict=True))
    means = np.mean([fold.metrics(model) for fold, model in folds], axis=0).tolist()
    auc = cross_validated_auc(_placed(outer, model_of_fold))
    return dict(zip(METRICS, means, strict=True)) | {"ci_low": auc.low, "ci_high": auc.high}


def _placed(outer: Sequence[HeldOut], model_of_fold: Sequence[int]) -> Placements:
    labels, scores = [fold.labels for fold in outer], [outer[k].probabilities[m] for k, m in enumerate(model_of_fold)]
    folds = np.repeat(np.arange(len(outer)), [own.size for own in labels])
    return placements(np.concatenate(labels), np.concatenate(scores), folds)


def _comparisons(names: Sequence[str], outer: Sequence[HeldOut], rankings: Rankings) -> list[dict[str, Any]]:
    """The highest AUC against the other leaders and, as in the paper's Table 4, each leader without its fusion."""
    leaders = list(dict.fromkeys(model for rule in ("auc", "mean_of_five") for model in rankings[rule][:COMPARED]))
    pairs = [(leaders[0], other) for other in leaders[1:]]
    pairs += [(model, _plainer(names, names[model], features)) for model in leaders for features in (ALL, LASSO)]
    unique: dict[frozenset[int], tuple[int, int]] = {}
    for first, second in pairs:
        if first != second:
            unique.setdefault(frozenset((first, second)), (first, second))
    return _differences(names, outer, list(unique.values()))


def _plainer(names: Sequence[str], model: str, features: str) -> int:
    return names.index(f"{model.partition(' + ')[0]} + {features}")


def _differences(
    names: Sequence[str], outer: Sequence[HeldOut], pairs: Sequence[tuple[int, int]]
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for first, second in pairs:
        found = paired_difference(*(_placed(outer, [model] * len(outer)) for model in (first, second)))
        estimate = {"auc_difference": found.value, "ci_low": found.low, "ci_high": found.high, "p": found.p_against(0)}
        rows.append({"model": names[first], "versus": names[second], **estimate})
    return [row | {"p_holm": p} for row, p in zip(rows, holm([row["p"] for row in rows]), strict=True)]
