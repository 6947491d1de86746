"""Prints how often random scores of lesions are called better than chance, in simulated cohorts.

The table is that of docs/statistics.md. Run: python scripts/several_lesions.py [COHORTS]
"""

import argparse
from typing import NamedTuple

import numpy as np

from harness.report import markdown
from harness.stats.auc import cross_validated_auc
from harness.stats.chance import COIN_TOSS, chance_level
from harness.stats.delong import placements
from harness.stats.metrics import highest_by_patient

COHORTS = 2000
COHORT_SIZES = (100, 300, 1000)
SHARE_OF_PATIENTS_BY_LESION_COUNT = {1: 0.6, 2: 0.2, 3: 0.12, 5: 0.08}
SHARE_OF_POSITIVE_LESIONS = 0.3


class NoiseOutcome(NamedTuple):
    """How well random scores seem to do in one cohort."""

    auc: float
    interval_low: float
    chance_level: float


def score_noise(rng: np.random.Generator, patients: int) -> NoiseOutcome:
    """Scores a cohort whose lesions have random labels and scores. A patient gets their highest label and score."""
    shares = SHARE_OF_PATIENTS_BY_LESION_COUNT
    lesion_counts = rng.choice(list(shares), patients, p=list(shares.values()))
    patient_of_lesion = np.repeat(np.arange(patients), lesion_counts).tolist()
    lesion_labels = rng.random(len(patient_of_lesion)) < SHARE_OF_POSITIVE_LESIONS
    lesion_scores = rng.random(len(patient_of_lesion))
    labels, scores = highest_by_patient(patient_of_lesion, np.array([lesion_labels, lesion_scores]))
    estimate = cross_validated_auc(placements(labels, scores))
    return NoiseOutcome(estimate.value, estimate.low, chance_level(labels, lesion_counts))


def table_row(patients: int, cohorts: int) -> list[str]:
    outcomes = [score_noise(np.random.default_rng([patients, number]), patients) for number in range(cohorts)]
    mean_auc = np.mean([outcome.auc for outcome in outcomes])
    mean_chance_level = np.mean([outcome.chance_level for outcome in outcomes])
    above_coin_toss = np.mean([outcome.interval_low > COIN_TOSS for outcome in outcomes])
    above_chance = np.mean([outcome.interval_low > outcome.chance_level for outcome in outcomes])
    return [
        str(patients),
        f"{mean_auc:.3f}",
        f"{mean_chance_level:.3f}",
        f"{above_coin_toss:.1%}",
        f"{above_chance:.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=int, nargs="?", default=COHORTS, help="for each row of the table")
    cohorts = parser.parse_args().cohorts

    header = ["Patients", "Mean AUC", "Mean level of chance", "Interval above 0.5", "Interval above chance"]
    print(markdown.table(header, [table_row(patients, cohorts) for patients in COHORT_SIZES]))


if __name__ == "__main__":
    main()
