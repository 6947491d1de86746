"""The phantom's latent patients and their risk of MVI. Drawing one needs no imaging library."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

_PHASES = ("arterial", "portal", "delayed")
IMAGES = (*(f"ct_{phase}" for phase in _PHASES), *(f"mr_{name}" for name in ("t1", *_PHASES, "t2", "adc")))
REFERENCE = "ct_arterial"
PREVALENCE = 0.4

# Log-odds of MVI, as solved by scripts/calibrate_phantom.py. The three other factors share one weight.
INTERCEPT = -0.74
SIZE_WEIGHT = 1.17
OTHER_WEIGHT = 1.06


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
    seed: int
    index: int
    site: str
    age: int
    sex: str
    albumin: float | None  # g/l
    hepatitis_b: bool | None
    diameter: float  # mm, of the sphere with the lesion's volume
    irregularity: float  # 0 is a smooth margin, 1 deeply lobulated
    peritumoral_enhancement: float  # 0 is none, 1 a bright arterial corona
    afp: float  # ng/ml
    true_risk: float
    mvi: bool
    null_label: bool

    def random(self, stream: Stream, part: int = 0) -> np.random.Generator:
        return _generator(self.seed, self.index, stream, part)


def draw(seed: int, index: int) -> LatentPatient:
    """Patient `index` of the cohort `seed`, whatever the cohort's size."""
    latent = _generator(seed, index, Stream.LATENT)
    diameter = 15 * 4 ** latent.beta(2, 2)
    irregularity = latent.uniform()
    enhancement = latent.uniform()
    afp = round(max(10 ** latent.normal(1.8, 0.9), 0.5), 1)  # as the table shows it; 0.5 is the assay's floor
    size, others = risk_terms(diameter, irregularity, enhancement, afp)
    risk = 1 / (1 + math.exp(-(INTERCEPT + SIZE_WEIGHT * size + OTHER_WEIGHT * others)))

    clinical = _generator(seed, index, Stream.CLINICAL)
    return LatentPatient(
        seed=seed,
        index=index,
        site="A" if clinical.uniform() < 0.6 else "B",
        age=round(min(max(clinical.normal(60, 10), 25), 88)),
        sex="M" if clinical.uniform() < 0.8 else "F",
        albumin=round(clinical.normal(40, 4.5), 1) if clinical.uniform() > 0.06 else None,
        hepatitis_b=clinical.uniform() < 0.65 if clinical.uniform() > 0.04 else None,
        diameter=diameter,
        irregularity=irregularity,
        peritumoral_enhancement=enhancement,
        afp=afp,
        true_risk=risk,
        mvi=latent.uniform() < risk,
        null_label=_generator(seed, index, Stream.NULL_LABEL).uniform() < PREVALENCE,
    )


def risk_terms(diameter: float, irregularity: float, enhancement: float, afp: float) -> tuple[float, float]:
    """Log size, and the sum of the other three factors; each factor has about mean 0 and variance 1."""
    size = math.log(diameter / 30) / 0.31
    others = (irregularity - 0.5) / 0.29 + (enhancement - 0.5) / 0.29 + (math.log10(afp) - 1.8) / 0.9
    return size, others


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
