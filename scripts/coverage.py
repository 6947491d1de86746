"""How often each 95% interval of a cross-validated AUC holds the truth, in simulated cohorts.

The truth is the mean AUC that the five fitted models have on new patients, which is known exactly
for a linear score of Gaussian features. Run: python scripts/coverage.py [COHORTS]
"""

import sys

import numpy as np
from scipy.stats import norm, t
from sklearn.linear_model import LogisticRegression

from harness.stats import auc
from harness.stats.delong import Z95

FEATURES, FOLDS = 20, 5
SIZES = ((50, 7), (50, 20), (100, 40), (300, 120))
"""Patients and positives. The first leaves one positive in some folds, where DeLong has no variance."""
METHODS = ("this project", "pooled DeLong", "DeLong by fold", "t over folds", "Nadeau–Bengio")


def covered(patients: int, positives: int, best_auc: float, rng: np.random.Generator) -> list[bool]:
    shift = np.full(FEATURES, np.sqrt(2) * norm.ppf(best_auc) / np.sqrt(FEATURES))
    labels = (np.arange(patients) < positives).astype(int)
    folds = np.arange(patients) % FOLDS
    x = rng.normal(size=(patients, FEATURES)) + np.outer(labels, shift)
    scores, truths = np.empty(patients), []
    for fold in range(FOLDS):
        model = LogisticRegression().fit(x[folds != fold], labels[folds != fold])
        scores[folds == fold] = model.predict_proba(x[folds == fold])[:, 1]
        truths.append(norm.cdf(model.coef_[0] @ shift / np.sqrt(2) / np.linalg.norm(model.coef_)))
    truth = np.mean(truths)
    placed = auc.fold_placements(labels, scores, folds)
    ours, pooled, corrected = (
        auc.cross_validated_auc(placed),
        auc.delong_auc(labels, scores),
        auc.corrected_t_auc(placed),
    )
    error = abs(ours.value - truth)
    return [
        ours.low <= truth <= ours.high,
        pooled.low <= truth <= pooled.high,
        error <= Z95 * auc.cross_validated_auc(placed, factor=1).se,
        error <= t.ppf(0.975, FOLDS - 1) * np.std([fold.auc for fold in placed], ddof=1) / np.sqrt(FOLDS),
        corrected is not None and corrected.low <= truth <= corrected.high,
    ]


def main(cohorts: int) -> None:
    print(f"| Patients | Positive | Best possible AUC | {' | '.join(METHODS)} |\n|{' --- |' * (3 + len(METHODS))}")
    for patients, positives in SIZES:
        for best_auc in (0.5, 0.75):
            rng = np.random.default_rng([patients, round(100 * best_auc)])
            shares = np.mean([covered(patients, positives, best_auc, rng) for _ in range(cohorts)], axis=0)
            cells = (patients, positives, best_auc, *(f"{share:.1%}" for share in shares))
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
