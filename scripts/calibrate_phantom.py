"""Solves for the weights of the phantom's risk of MVI, and measures the weights that are in use.

It draws the patients' hidden properties only. No scan is rendered, and no entry is involved.
Run: python scripts/calibrate_phantom.py
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from harness.cohort.phantom import patients
from harness.cohort.phantom.patients import LatentPatient

DRAWS = 10_000
COHORT_SIZE = 100
TARGET_AUC_OF_SIZE = 0.70
TARGET_AUC_OF_TRUE_RISK = 0.88
RISK_FACTORS = ("diameter", "irregularity", "peritumoral_enhancement", "afp")


class RiskWeights(NamedTuple):
    """The coefficients of the log odds of MVI. The three factors other than the size share `others`."""

    intercept: float
    size: float
    others: float

    def __str__(self) -> str:
        return f"intercept {self.intercept:.2f}, size {self.size:.2f}, others {self.others:.2f}"


def expected_auc(scores: np.ndarray, risks: np.ndarray) -> float:
    """The AUC without the noise of drawn labels: a patient with a risk of 0.3 counts as 0.3 positive, 0.7 negative."""
    positive = risks[np.argsort(scores)]
    negative = 1 - positive
    negatives_below = np.cumsum(negative) - negative
    return float(positive @ negatives_below / (positive.sum() * negative.sum()))


def solve_weights(cohort: Sequence[LatentPatient]) -> RiskWeights:
    """Finds the weights that give the target prevalence and the two target AUCs."""
    terms = [
        patients.risk_terms(patient.diameter, patient.irregularity, patient.peritumoral_enhancement, patient.afp)
        for patient in cohort
    ]
    size_terms = np.array([term.size for term in terms])
    other_terms = np.array([term.others for term in terms])

    def residuals(candidate: np.ndarray) -> list[float]:
        weights = RiskWeights(*candidate)
        risks = expit(weights.intercept + weights.size * size_terms + weights.others * other_terms)
        return [
            risks.mean() - patients.PREVALENCE,
            expected_auc(size_terms, risks) - TARGET_AUC_OF_SIZE,
            expected_auc(risks, risks) - TARGET_AUC_OF_TRUE_RISK,
        ]

    first_guess = RiskWeights(intercept=-1.0, size=1.0, others=1.0)
    return RiskWeights(*least_squares(residuals, first_guess).x)


def measure_labels(cohort: Sequence[LatentPatient]) -> dict[str, float]:
    """The prevalence of the real label and of the null label, and how well the risk factors predict each."""

    def values_of(attribute: str) -> list[float]:
        return [getattr(patient, attribute) for patient in cohort]

    labels = [patient.mvi for patient in cohort]
    figures = {"prevalence": float(np.mean(labels))}
    for factor in (*RISK_FACTORS, "true_risk"):
        figures[f"AUC of {factor}"] = roc_auc_score(labels, values_of(factor))

    null_labels = [patient.null_label for patient in cohort]
    figures["null_label: prevalence"] = float(np.mean(null_labels))
    for factor in ("diameter", "true_risk"):
        figures[f"null_label: AUC of {factor}"] = roc_auc_score(null_labels, values_of(factor))
    return figures


def main() -> None:
    all_draws = [patients.draw_patient(0, index) for index in range(DRAWS)]
    print(f"solved: {solve_weights(all_draws)}")
    print(f"in use: {RiskWeights(patients.INTERCEPT, patients.SIZE_WEIGHT, patients.OTHER_WEIGHT)}")

    in_all_draws = measure_labels(all_draws)
    in_cohort = measure_labels(all_draws[:COHORT_SIZE])
    draws_title = f"{DRAWS:,} draws"
    cohort_title = f"first {COHORT_SIZE}"
    print(f"\n{'':32}{draws_title:>14}{cohort_title:>12}")
    for name in in_all_draws:
        print(f"{name:32}{in_all_draws[name]:14.3f}{in_cohort[name]:12.3f}")


if __name__ == "__main__":
    main()
