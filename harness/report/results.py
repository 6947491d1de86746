"""The content of `results.json`: every figure of a run, and nothing about any one patient."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import combinations
from typing import Any

import numpy as np

from harness.stats import auc
from harness.stats.delong import Placements
from harness.stats.metrics import classification_metrics

FORMAT = 1
BASELINE = "tumour_size"
EXTERNAL = "external"
"""In place of a fold, for a patient of an external site."""
ALPHA = 0.05
STATUS_ORDER = ("ok", "failed", "skipped")


def compute_results(cohort: Mapping[str, Any], entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    patients = [patient for patient in cohort["patients"] if patient["fold"] != EXTERNAL]
    labels, folds = (np.array([patient[key] for patient in patients]) for key in ("label", "fold"))
    empty = dict.fromkeys(("auc", "ci_low", "ci_high", "backend"))
    rows = {entry["row"]["name"]: {"name": None, **empty, **entry["row"]} for entry in entries}
    placed = {}
    for entry in entries:
        if entry["row"]["status"] == "ok":
            name = entry["row"]["name"]
            scores = _scores(entry, patients)
            placed[name] = auc.fold_placements(labels, scores, folds)
            rows[name] |= _discrimination(labels, scores, placed[name]) | classification_metrics(labels, scores)
    ranked = sorted(rows.values(), key=lambda r: (STATUS_ORDER.index(r["status"]), -(r["auc"] or 0), r["name"]))
    scored = [row for row in ranked if row["status"] == "ok"]
    comparisons = _comparisons({row["name"]: placed[row["name"]] for row in scored})
    _place_against_others(scored, comparisons)
    return {
        "format": FORMAT,
        "mvi_zoo": version("mvi-zoo"),
        **{key: cohort[key] for key in ("benchmark", "outcome", "synthetic", "seed")},
        "patients": len(patients),
        "positives": int(labels.sum()),
        "lesions": sum(patient["lesions"] for patient in patients),
        "exclusions": cohort["exclusions"],
        "accepted": cohort.get("accepted", []),
        "doubts": cohort.get("doubts", []),
        "folds": len(np.unique(folds)),
        "true_risk": _true_risk(patients, labels, folds),
        "entries": ranked,
        "comparisons": comparisons,
        "external": _external([p for p in cohort["patients"] if p["fold"] == EXTERNAL], entries),
    }


def frozen_model_results(labels: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    """One model on patients it never saw, for which the ordinary DeLong interval is right."""
    return _interval(auc.delong_auc(labels, scores)) | classification_metrics(labels, scores)


def _external(patients: Sequence[Mapping[str, Any]], entries: Sequence[Mapping[str, Any]]) -> dict[str, Any] | None:
    if not patients:
        return None
    labels = np.array([patient["label"] for patient in patients])
    rows = [
        {"name": entry["row"]["name"], **frozen_model_results(labels, _scores(entry, patients))}
        for entry in entries
        if entry["row"]["status"] == "ok"
    ]
    rows.sort(key=lambda row: (-row["auc"], row["name"]))
    return {"patients": len(patients), "positives": int(labels.sum()), "entries": rows}


def _scores(entry: Mapping[str, Any], patients: Sequence[Mapping[str, Any]]) -> np.ndarray:
    return np.array([entry["probabilities"][patient["patient"]] for patient in patients])


def _interval(estimate: auc.Estimate, name: str = "auc") -> dict[str, float]:
    return {name: estimate.value, "ci_low": estimate.low, "ci_high": estimate.high}


def _discrimination(labels: np.ndarray, scores: np.ndarray, placed: Sequence[Placements]) -> dict[str, Any]:
    headline, corrected = auc.cross_validated_auc(placed), auc.corrected_t_auc(placed)
    return {
        **_interval(headline),
        "se": headline.se,
        "p_chance": headline.p_chance,
        "fold_aucs": [fold.auc for fold in placed],
        "pooled_delong": _interval(auc.delong_auc(labels, scores)),
        "nadeau_bengio": _interval(corrected) if corrected else None,
    }


def _comparisons(placed: Mapping[str, Sequence[Placements]]) -> list[dict[str, Any]]:
    """Holm's family is every pair, because "the best" is chosen after seeing the results."""
    pairs = {(a, b): auc.paired_difference(placed[a], placed[b]) for a, b in combinations(placed, 2)}
    p_values = [difference.p_against(0) for difference in pairs.values()]
    return [
        {"first": a, "second": b, **_interval(difference, "difference"), "p": p, "p_holm": adjusted}
        for ((a, b), difference), p, adjusted in zip(pairs.items(), p_values, auc.holm(p_values), strict=True)
    ]


def _place_against_others(ranked: Sequence[dict[str, Any]], comparisons: Sequence[Mapping[str, Any]]) -> None:
    between = {}
    for pair in comparisons:
        forward = {key: pair[key] for key in ("difference", "ci_low", "ci_high", "p_holm")}
        between[pair["first"], pair["second"]] = forward
        between[pair["second"], pair["first"]] = forward | {
            "difference": -pair["difference"],
            "ci_low": -pair["ci_high"],
            "ci_high": -pair["ci_low"],
        }
    for row, adjusted in zip(ranked, auc.holm([row["p_chance"] for row in ranked]), strict=True):
        with_best = between.get((row["name"], ranked[0]["name"]))
        row["rank"] = 1 + sum(other["auc"] > row["auc"] + 1e-12 for other in ranked)
        row["tied_with_best"] = with_best is None or with_best["p_holm"] >= ALPHA
        row["versus_size"] = between.get((row["name"], BASELINE))
        row["p_chance_holm"] = adjusted
        row["above_chance"] = row["auc"] > 0.5 and adjusted < ALPHA


def _true_risk(patients: Sequence[Mapping[str, Any]], labels: np.ndarray, folds: np.ndarray) -> dict[str, float] | None:
    """The ceiling of a synthetic cohort, scored like an entry."""
    risks = np.array([patient["true_risk"] for patient in patients], dtype=float)
    return (
        None if np.isnan(risks).any() else _interval(auc.cross_validated_auc(auc.fold_placements(labels, risks, folds)))
    )
