"""Solve the phantom's risk weights on latent draws, and measure the weights in use. No entry is involved."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from harness.cohort.phantom import patients

DRAWS = 10_000
COHORT = 100
SIZE_AUC = 0.70
TRUE_RISK_AUC = 0.88


def expected_auc(score: np.ndarray, risk: np.ndarray) -> float:
    """The AUC with each patient counted as `risk` of a positive, which leaves out the labels' noise."""
    positive = risk[np.argsort(score)]
    negative = 1 - positive
    return float(positive @ (np.cumsum(negative) - negative) / (positive.sum() * negative.sum()))


def solve(drawn: list[patients.LatentPatient]) -> np.ndarray:
    size, others = np.transpose(
        [patients.risk_terms(p.diameter, p.irregularity, p.peritumoral_enhancement, p.afp) for p in drawn]
    )

    def misses(weights: np.ndarray) -> list[float]:
        risk = expit(weights[0] + weights[1] * size + weights[2] * others)
        return [
            risk.mean() - patients.PREVALENCE,
            expected_auc(size, risk) - SIZE_AUC,
            expected_auc(risk, risk) - TRUE_RISK_AUC,
        ]

    return least_squares(misses, [-1.0, 1.0, 1.0]).x


def measure(drawn: list[patients.LatentPatient]) -> dict[str, float]:
    mvi = [p.mvi for p in drawn]
    null = [p.null_label for p in drawn]
    factors = ("diameter", "irregularity", "peritumoral_enhancement", "afp", "true_risk")
    return {
        "prevalence": float(np.mean(mvi)),
        **{f"AUC of {name}": roc_auc_score(mvi, [getattr(p, name) for p in drawn]) for name in factors},
        "null_label: prevalence": float(np.mean(null)),
        "null_label: AUC of diameter": roc_auc_score(null, [p.diameter for p in drawn]),
        "null_label: AUC of true_risk": roc_auc_score(null, [p.true_risk for p in drawn]),
    }


def main() -> None:
    drawn = [patients.draw(0, index) for index in range(DRAWS)]
    in_use = (patients.INTERCEPT, patients.SIZE_WEIGHT, patients.OTHER_WEIGHT)
    for title, weights in (("solved", solve(drawn)), ("in use", in_use)):
        print("{}: intercept {:.2f}, size {:.2f}, others {:.2f}".format(title, *weights))
    print(f"\n{'':32}{f'{DRAWS:,} draws':>14}{f'first {COHORT}':>12}")
    cohort = measure(drawn[:COHORT])
    for name, value in measure(drawn).items():
        print(f"{name:32}{value:14.3f}{cohort[name]:12.3f}")


if __name__ == "__main__":
    main()
