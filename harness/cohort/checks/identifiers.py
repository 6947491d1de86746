"""A name or hospital number can get into a benchmark's columns by mistake. This finds it, for `privacy.py`."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.cohort.columns import titles
from harness.cohort.model import Cohort, Lesion
from harness.privacy import FEW_VALUES, LONG_NUMBER, PrivateValues, look_serial

LONG_MEASUREMENT = (
    r"\b(volume|vol|voxels?|mm3|area|mm2|counts?|platelets?|plt|wbc|dna|rna|copies|costs?|intensity|measured)\b"
    r"|体积|面积|计数|血小板|费用"
)
"""In some units, these are as long and as exact as a hospital number."""
IF_MEASURED = "If long whole numbers are measurements, add the word `measured` to their title"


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
    if titles.suggests(title, titles.FEATURE) or not all(number.is_integer() for number in numbers):
        return False
    if titles.suggests(title, titles.IDENTIFIER):
        return True
    return look_serial(numbers) and not titles.suggests(title, LONG_MEASUREMENT)


def identifiers(cohort: Cohort) -> list[str]:
    """Of all its columns: the clinical ones, the features, the size and the parts of the scores."""
    first = cohort.lesions[0]
    columns = dict.fromkeys([*first.clinical, *first.compared, *_suspect_features(cohort.lesions)])
    return list(identifying_columns(cohort.lesions, list(columns)))


def _suspect_features(lesions: Sequence[Lesion]) -> Iterator[str]:
    """Those worth reading cell by cell, which would take too long for all of a wide table."""
    first = lesions[0]
    has_fractions = np.zeros(len(first.features), bool)
    largest = np.zeros(len(first.features))
    for lesion in lesions:
        has_fractions |= lesion.features.array > np.floor(lesion.features.array)
        largest = np.fmax(largest, lesion.features.array)
    for name, position in first.features.positions.items():
        if has_fractions[position]:
            continue
        repeats_the_id = _is_the_patients_id((first.patient, first.features[name]))
        if largest[position] >= LONG_NUMBER or repeats_the_id or titles.suggests(name, titles.IDENTIFIER):
            yield name


def private_values(cohort: Cohort) -> PrivateValues:
    first = cohort.lesions[0]
    identifying = identifiers(cohort)
    columns = {
        name: [(lesion.patient, lesion.value(name)) for lesion in cohort.lesions]
        for name in (*first.clinical, *first.compared, *identifying)
    }
    images = cohort.benchmark.images
    return PrivateValues(columns, identifying, ids=cohort.patients, titles=first.features, images=images)
