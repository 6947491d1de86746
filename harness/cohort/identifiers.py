"""A name or hospital number can get into `clinical` by mistake. It must get no further than the run."""

import re
from collections.abc import Iterator, Sequence

from harness.cohort import titles
from harness.cohort.model import Cohort, Lesion
from harness.privacy import shared_texts

FEW_VALUES = 6
SHORT_WORD = 4
LONG_NUMBER = re.compile(r"\d{4,}(\.\d+)?(e[+-]?\d+)?|\d+\.\d{4,}(e[+-]?\d+)?")
WITHHELD = "(withheld)"


def identifying_columns(lesions: Sequence[Lesion], columns: Sequence[str]) -> Iterator[str]:
    """Those of the clinical or feature columns that look like a name, a date or a serial number."""
    everyone = len({lesion.patient for lesion in lesions})
    for name in columns:
        filled = [(lesion.patient, lesion.value(name)) for lesion in lesions if not lesion.lacks(name)]
        patients, values = len({patient for patient, _ in filled}), {value for _, value in filled}
        seldom_filled = 0 < patients <= len(values) and patients < everyone / 2
        if len(values) > max(patients / 2, FEW_VALUES) or seldom_filled:
            numbers = [value for value in values if isinstance(value, float)]
            if not numbers or are_serial(name, numbers):
                yield name


def without_cells(text: str, cohort: Cohort) -> str:
    """For an entry's own words, such as an exception's, which may quote what it was given."""
    cells = {(own.patient, cell) for own in cohort.lesions for cell in own.clinical.values() if isinstance(cell, str)}
    rare = {value for _, value in cells} - set(shared_texts(value for _, value in cells))
    for value in sorted(rare, key=len, reverse=True):
        for form in dict.fromkeys((value, repr(value)[1:-1])):
            if form in text.casefold():
                # A short word such as "no" is the cell only where it is quoted, or follows `column=`.
                start = "(?<=['\"=])" if value.isascii() and len(value) <= SHORT_WORD else "(?<![a-z0-9])"
                text = re.sub(rf"{start}{re.escape(form)}(?![a-z0-9])", WITHHELD, text, flags=re.IGNORECASE)

    def unless_a_cell(number: re.Match[str]) -> str:
        value, lesions = float(number[0]), cohort.lesions
        rows = (row for own in lesions for row in (own.clinical.values(), own.features.array, own.compared.values()))
        return WITHHELD if any(value in row for row in rows) else number[0]

    return LONG_NUMBER.sub(unless_a_cell, text)


def are_serial(title: str, numbers: Sequence[float]) -> bool:
    if not all(number.is_integer() for number in numbers) or titles.suggests(title, titles.FEATURE):
        return False
    # Counts of cells are as long but rounded, and viral loads span many orders of magnitude.
    least = max(*numbers, 1e6) / 100
    long = max(numbers) >= 1e5 and sum(n >= least and n % 10 > 0 for n in numbers) > 0.7 * len(numbers)
    return long or titles.suggests(title, titles.IDENTIFIER)
