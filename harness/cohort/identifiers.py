"""A name or hospital number can get into a benchmark's columns by mistake. This finds it, for `privacy.py`."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.cohort import titles
from harness.cohort.model import Cohort, Lesion
from harness.privacy import FEW_VALUES, PrivateValues, look_serial

VOLUME = r"\b(volume|vol|voxels?|mm3)\b|体积"
"""In cubic millimetres, a volume is as long and as exact as a hospital number."""


def identifying_columns(lesions: Sequence[Lesion], columns: Sequence[str]) -> Iterator[str]:
    """Those of the columns that look like a name, a date or a serial number."""
    everyone = len({lesion.patient for lesion in lesions})
    for name in columns:
        filled = [(lesion.patient, lesion.value(name)) for lesion in lesions if not lesion.lacks(name)]
        patients, values = len({patient for patient, _ in filled}), {value for _, value in filled}
        seldom_filled = 0 < patients <= len(values) and patients < everyone / 2
        if len(values) > max(patients / 2, FEW_VALUES) or seldom_filled:
            numbers = [value for value in values if isinstance(value, float)]
            if not numbers or are_serial(name, numbers) or all(map(_is_the_patients_id, filled)):
                yield name


def _is_the_patients_id(cell: tuple[str, object]) -> bool:
    patient, value = cell
    return patient.isdecimal() and float(patient) == value


def are_serial(title: str, numbers: Sequence[float]) -> bool:
    is_measured = titles.suggests(title, titles.FEATURE) or titles.suggests(title, VOLUME)
    if is_measured or not all(number.is_integer() for number in numbers):
        return False
    return look_serial(numbers) or titles.suggests(title, titles.IDENTIFIER)


def identifiers(cohort: Cohort) -> list[str]:
    """Of all its columns: the clinical ones, the features, the size and the parts of the scores."""
    first = cohort.lesions[0]
    # A wide table is not read cell by cell: only whole numbers can be serial.
    features = np.array([lesion.features.array for lesion in cohort.lesions])
    has_fractions = (features > np.floor(features)).any(axis=0)
    whole = [name for name, position in first.features.positions.items() if not has_fractions[position]]
    columns = dict.fromkeys([*first.clinical, *first.compared, *whole])
    return list(identifying_columns(cohort.lesions, list(columns)))


def private_values(cohort: Cohort) -> PrivateValues:
    first = cohort.lesions[0]
    identifying = identifiers(cohort)
    columns = {
        name: [(lesion.patient, lesion.value(name)) for lesion in cohort.lesions]
        for name in (*first.clinical, *first.compared, *identifying)
    }
    return PrivateValues(columns, identifying, ids=cohort.patients, titles=first.features)
