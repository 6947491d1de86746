"""How often random scores of lesions are called better than chance, in simulated cohorts.

The table is that of docs/statistics.md. Run: python scripts/several_lesions.py [COHORTS]
"""

import sys

import numpy as np

from harness.report.markdown import table
from harness.stats.auc import cross_validated_auc
from harness.stats.chance import COIN_TOSS, chance_level
from harness.stats.delong import placements
from harness.stats.metrics import highest_by_patient

COHORTS = 2000
PATIENTS = (100, 300, 1000)
LESION_COUNTS, SHARE_OF_PATIENTS = (1, 2, 3, 5), (0.6, 0.2, 0.12, 0.08)
POSITIVE_LESIONS = 0.3


def one_cohort(rng, patients):
    """The AUC of noise, the level of chance, and whether the interval lies above 0.5 and above that level."""
    lesions = rng.choice(LESION_COUNTS, patients, p=SHARE_OF_PATIENTS)
    owners = np.repeat(np.arange(patients), lesions).tolist()
    by_lesion = np.array([rng.random(len(owners)) < POSITIVE_LESIONS, rng.random(len(owners))])
    labels, scores = highest_by_patient(owners, by_lesion)
    estimate = cross_validated_auc(placements(labels, scores))
    level = chance_level(labels, lesions)
    return estimate.value, level, estimate.low > COIN_TOSS, estimate.low > level


def main(cohorts=COHORTS):
    rows = []
    for patients in PATIENTS:
        found = [one_cohort(np.random.default_rng([patients, number]), patients) for number in range(cohorts)]
        auc, level, above_half, above_level = np.mean(found, axis=0)
        rows.append([str(patients), f"{auc:.3f}", f"{level:.3f}", f"{above_half:.1%}", f"{above_level:.1%}"])
    print(table(["Patients", "Mean AUC", "Mean level of chance", "Interval above 0.5", "Interval above chance"], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
