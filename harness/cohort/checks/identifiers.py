"""Finds names and hospital numbers that got into a benchmark's columns by mistake. `privacy.py` uses the result."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.cohort.columns import titles
from harness.cohort.model import Cohort, Lesion
from harness.privacy import FEW_VALUES, LONG_NUMBER, PrivateValues, look_like_serial_numbers

LONG_MEASUREMENT = (
    r"\b(volume|vol|voxels?|mm3|area|mm2|counts?|platelets?|plt|wbc|dna|rna|copies|costs?|intensity|measured)\b"
    r"|体积|面积|计数|血小板|费用"
)
"""The titles of measurements that, in some units, are as long and as exact as a hospital number."""
IF_MEASURED = "If long whole numbers are measurements, add the word `measured` to their title"
"""The advice that ends a message about columns that look like identifiers."""


def all_identifying_columns(cohort: Cohort) -> list[str]:
    """The columns that look like identifiers, among the clinical ones, the features, the size and the scores."""
    lesion = cohort.lesions[0]
    columns = dict.fromkeys([*lesion.clinical, *lesion.comparator_values, *_suspect_features(cohort.lesions)])
    return list(identifying_columns(cohort.lesions, list(columns)))


def identifying_columns(lesions: Sequence[Lesion], columns: Sequence[str]) -> Iterator[str]:
    """Those of the columns that look like a name, a date or a serial number."""
    patient_count = len({lesion.patient for lesion in lesions})
    for name in columns:
        filled = [lesion for lesion in lesions if not lesion.lacks(name)]
        values = {lesion.value(name) for lesion in filled}
        patients_with_value = len({lesion.patient for lesion in filled})
        has_many_values = len(values) > max(patients_with_value / 2, FEW_VALUES)
        is_seldom_filled = 0 < patients_with_value < patient_count / 2
        has_a_value_for_each = len(values) >= patients_with_value
        if not (has_many_values or (is_seldom_filled and has_a_value_for_each)):
            continue
        numbers = [value for value in values if isinstance(value, float)]
        holds_texts = not numbers
        if holds_texts or are_serial(name, numbers) or all(_repeats_the_id(lesion, name) for lesion in filled):
            yield name


def are_serial(title: str, numbers: Sequence[float]) -> bool:
    """Whether a column's numbers look like serial numbers, by their digits or by the column's title."""
    if titles.suggests(title, titles.FEATURE) or not all(number.is_integer() for number in numbers):
        return False
    if titles.suggests(title, titles.IDENTIFIER):
        return True
    return look_like_serial_numbers(numbers) and not titles.suggests(title, LONG_MEASUREMENT)


def private_values(cohort: Cohort) -> PrivateValues:
    """The cohort's ids and cells, which must not appear in anything that is published."""
    first_lesion = cohort.lesions[0]
    identifying = all_identifying_columns(cohort)
    columns = {
        name: [(lesion.patient, lesion.value(name)) for lesion in cohort.lesions]
        for name in (*first_lesion.clinical, *first_lesion.comparator_values, *identifying)
    }
    images = cohort.benchmark.images
    return PrivateValues(columns, identifying, ids=cohort.patients, titles=first_lesion.features, images=images)


def _repeats_the_id(lesion: Lesion, column: str) -> bool:
    """Whether the lesion's number in this column is its patient's id."""
    return lesion.patient.isdecimal() and float(lesion.patient) == lesion.value(column)


def _suspect_features(lesions: Sequence[Lesion]) -> Iterator[str]:
    """The features that may be identifiers, by a quick test. The full test is too slow for a wide table."""
    first_lesion = lesions[0]
    has_fractions = np.zeros(len(first_lesion.features), bool)
    largest = np.zeros(len(first_lesion.features))
    for lesion in lesions:
        has_fractions |= lesion.features.array > np.floor(lesion.features.array)
        largest = np.fmax(largest, lesion.features.array)
    for name, position in first_lesion.features.positions.items():
        if has_fractions[position]:
            continue
        has_long_numbers = largest[position] >= LONG_NUMBER
        if has_long_numbers or _repeats_the_id(first_lesion, name) or titles.suggests(name, titles.IDENTIFIER):
            yield name
