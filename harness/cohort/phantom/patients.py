"""The phantom's latent patients and their risk of MVI. This module needs no imaging library.

A *latent* patient is the set of true values from which the scans and the row of the table are made.
The order of the random draws must not change, or every patient would change.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

IMAGES = (
    "ct_arterial",
    "ct_portal",
    "ct_delayed",
    "mr_t1",
    "mr_arterial",
    "mr_portal",
    "mr_delayed",
    "mr_t2",
    "mr_adc",
)
REFERENCE = "ct_arterial"
"""The image that the mask is drawn on. The other images are moved slightly against it."""
PREVALENCE = 0.4
"""The expected share of patients with MVI. The same share has a positive `null_label`."""

# The coefficients of the log-odds of MVI, as solved by scripts/calibrate_phantom.py.
# Irregularity, enhancement and AFP share `OTHER_WEIGHT`.
INTERCEPT = -0.74
SIZE_WEIGHT = 1.17
OTHER_WEIGHT = 1.06

# The risk factors.
_SMALLEST_DIAMETER_MM = 15
_LARGEST_TO_SMALLEST_DIAMETER = 4
_MEDIAN_DIAMETER_MM = 30
_LOG_DIAMETER_SD = 0.31
_LOG10_AFP_MEAN = 1.8
_LOG10_AFP_SD = 0.9
_LOWEST_MEASURABLE_AFP = 0.5
# Irregularity and enhancement are uniform from 0 to 1.
_UNIFORM_MEAN = 0.5
_UNIFORM_SD = 0.29

# The columns that are unrelated to MVI.
_SHARE_AT_SITE_A = 0.6
_SHARE_MALE = 0.8
_SHARE_WITH_HEPATITIS_B = 0.65
_SHARE_ALBUMIN_MISSING = 0.06
_SHARE_HEPATITIS_B_MISSING = 0.04
_LOWEST_AGE = 25
_HIGHEST_AGE = 88


class Stream(IntEnum):
    """A patient's independent random streams: a change to one part leaves the others as they were."""

    LATENT = 0
    NULL_LABEL = 1
    CLINICAL = 2
    ANATOMY = 3
    LESION = 4
    MOTION = 5
    CONTRAST = 6
    SCANNER = 7


@dataclass(frozen=True)
class LatentPatient:
    """All that is true of a synthetic patient, from which the scans and the row of the table are made."""

    seed: int
    index: int
    site: str
    age: int
    sex: str
    albumin: float | None
    """In g/l."""
    hepatitis_b: bool | None
    diameter: float
    """In millimetres, of the sphere with the lesion's volume."""
    irregularity: float
    """0 is a smooth margin, and 1 a deeply lobulated one."""
    peritumoral_enhancement: float
    """0 is none, and 1 a bright arterial corona."""
    afp: float
    """In ng/ml."""
    true_risk: float
    """The probability that `mvi` was drawn with."""
    mvi: bool
    null_label: bool
    """A label that is unrelated to everything else."""

    def random(self, stream: Stream, part: int = 0) -> np.random.Generator:
        """A new generator at the start of one of this patient's streams. Each `part` of it is independent too."""
        return _generator(self.seed, self.index, stream, part)


class RiskTerms(NamedTuple):
    """The standardised risk factors. Each factor has about the mean 0 and the variance 1."""

    size: float
    """The logarithm of the diameter."""
    others: float
    """The sum of irregularity, peritumoral enhancement and the logarithm of AFP."""


def draw_patient(seed: int, index: int) -> LatentPatient:
    """Draws patient `index` of the cohort `seed`. The patient is the same whatever the cohort's size."""
    latent = _generator(seed, index, Stream.LATENT)
    diameter = _SMALLEST_DIAMETER_MM * _LARGEST_TO_SMALLEST_DIAMETER ** latent.beta(2, 2)
    irregularity = latent.uniform()
    enhancement = latent.uniform()
    true_afp = 10 ** latent.normal(_LOG10_AFP_MEAN, _LOG10_AFP_SD)
    afp = round(max(true_afp, _LOWEST_MEASURABLE_AFP), 1)  # as the table shows it
    true_risk = _risk_of_mvi(risk_terms(diameter, irregularity, enhancement, afp))
    mvi = latent.uniform() < true_risk

    clinical = _generator(seed, index, Stream.CLINICAL)
    site = "A" if clinical.uniform() < _SHARE_AT_SITE_A else "B"
    age = round(min(max(clinical.normal(60, 10), _LOWEST_AGE), _HIGHEST_AGE))
    sex = "M" if clinical.uniform() < _SHARE_MALE else "F"
    albumin = None
    if clinical.uniform() > _SHARE_ALBUMIN_MISSING:
        albumin = round(clinical.normal(40, 4.5), 1)
    hepatitis_b = None
    if clinical.uniform() > _SHARE_HEPATITIS_B_MISSING:
        hepatitis_b = clinical.uniform() < _SHARE_WITH_HEPATITIS_B

    return LatentPatient(
        seed=seed,
        index=index,
        site=site,
        age=age,
        sex=sex,
        albumin=albumin,
        hepatitis_b=hepatitis_b,
        diameter=diameter,
        irregularity=irregularity,
        peritumoral_enhancement=enhancement,
        afp=afp,
        true_risk=true_risk,
        mvi=mvi,
        null_label=_generator(seed, index, Stream.NULL_LABEL).uniform() < PREVALENCE,
    )


def risk_terms(diameter: float, irregularity: float, enhancement: float, afp: float) -> RiskTerms:
    """Standardises the four risk factors."""
    size_term = math.log(diameter / _MEDIAN_DIAMETER_MM) / _LOG_DIAMETER_SD
    irregularity_term = (irregularity - _UNIFORM_MEAN) / _UNIFORM_SD
    enhancement_term = (enhancement - _UNIFORM_MEAN) / _UNIFORM_SD
    afp_term = (math.log10(afp) - _LOG10_AFP_MEAN) / _LOG10_AFP_SD
    return RiskTerms(size=size_term, others=irregularity_term + enhancement_term + afp_term)


def _risk_of_mvi(terms: RiskTerms) -> float:
    log_odds = INTERCEPT + SIZE_WEIGHT * terms.size + OTHER_WEIGHT * terms.others
    return 1 / (1 + math.exp(-log_odds))


def table_row(patient: LatentPatient) -> dict[str, str]:
    """The patient's cells in the cohort's table. Size, margin and enhancement are in the scans only."""
    return {
        "site": patient.site,
        "age": str(patient.age),
        "sex": patient.sex,
        "afp": f"{patient.afp:.1f}",
        "albumin": "" if patient.albumin is None else f"{patient.albumin:.1f}",
        "hepatitis_b": "" if patient.hepatitis_b is None else str(int(patient.hepatitis_b)),
        "mvi": str(int(patient.mvi)),
        "true_risk": f"{patient.true_risk:.6f}",
        "null_label": str(int(patient.null_label)),
    }


def _generator(seed: int, index: int, stream: Stream, part: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index, stream, part)))
