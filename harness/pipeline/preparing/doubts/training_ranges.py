"""The ranges of the values that a model was trained on, and the doubts about new patients who lie far from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

import numpy as np

from harness.bundles.config import ColumnRange, ModelInputs
from harness.cohort.model import Cohort, Lesion
from harness.contract import modality
from harness.doubts import Doubt, DoubtKind
from harness.imaging.affines import spacing
from harness.pipeline.preparing.doubts.images import B_VALUE_RELATIVE_TOLERANCE, B_VALUE_TOLERANCE, has_one_b_value
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE, REPLACE_FILE
from harness.wording import count

OTHER_UNITS = DoubtKind("other units", "values are far from those of the training cohort", stops=True)
FAR_VALUE = DoubtKind("far value", "a value is far from those of the training cohort")

MAX_CODES = 6
"""A column of at most this many different values holds codes, and gets no narrower range of usual values.

Which code is the usual one differs between hospitals, and says nothing about units.
"""
SMALLEST_WIDENING = 1.5
LARGEST_WIDENING = 5
"""The range of a column without negative values is widened at each end by a factor between these two."""
MANY_COLUMNS = 50
LONG_TAIL_SPANS = 10
"""With more than `MANY_COLUMNS` columns, a range with negative values is widened by this many times its span.

The reason is that texture features have long tails. With fewer columns, it is widened by one span at each end.
"""

REFUSED_FROM_PATIENTS = 10
"""Far values in this many patients stop the command. In fewer, they are only noted."""
STOP_CHANCE = 0.001
"""The accepted probability of a false alarm, over all columns, for a shift in `REFUSED_FROM_PATIENTS` or more."""
NOTE_CHANCE = 0.1
"""The accepted probability of a false alarm for a shift in fewer patients, which is only noted."""
SHARE_BEYOND_A_QUARTILE = 0.25
"""At most this share of the training values lies beyond either limit of the usual range."""
SHARE_FOR_OTHER_UNITS = 0.75
"""If this share of the patients lies beyond one limit of the usual range, the column's units count as wrong.

Half would be too strict: at another hospital, half of the patients may really lie there.
"""

# The measures of a scan. Bundles store their ranges under these names.
PIXEL = "pixel size in mm"
DENSITY = "lesion density in HU"
B_VALUE = "b-value"
HOUNSFIELD = "in Hounsfield units"
"""This measure is 1 for a CT in Hounsfield units, and else 0. A user may have trained on scans in other units."""

PIXEL_FACTOR = 4.0
"""A new scan's pixels may be this many times smaller or larger than any in training."""
DENSITY_MARGIN_HU = 300.0
"""A new lesion may be this much darker or brighter than any in training."""

_LowAndHigh = tuple[float, float]


class _ScanMeasure(NamedTuple):
    """One number about one of a lesion's images."""

    lesion: Lesion
    image_name: str
    measure: str
    value: float


def column_ranges(lesions: Sequence[Lesion], columns: Sequence[str]) -> dict[str, ColumnRange]:
    """Gives the range of each column of numbers among the training lesions, for a bundle.

    The limits are widened and rounded, so that none is a patient's own value.
    """
    margin_in_spans = LONG_TAIL_SPANS if len(columns) > MANY_COLUMNS else 1
    ranges = {}
    for column in columns:
        values = _column_numbers(lesions, column)
        ranges[column] = _column_range(values[~np.isnan(values)], margin_in_spans)
    return ranges


def _column_range(values: np.ndarray, margin_in_spans: int) -> ColumnRange:
    """Widens the extremes into the range of possible values, and the quartiles into that of usual ones."""
    lowest, first_quartile, third_quartile, highest = np.quantile(values, [0, 0.25, 0.75, 1])
    if lowest >= 0:
        # A change of unit multiplies, and laboratory values span orders of magnitude. So these widen by a factor.
        spread = highest / values[values > 0].min()
        factor = np.clip(spread**0.25, SMALLEST_WIDENING, LARGEST_WIDENING)
        possible = _rounded_outward(lowest / factor, highest * factor)
        usual = _rounded_outward(first_quartile / 2, third_quartile * 2)
    else:
        margin = (highest - lowest) * margin_in_spans
        possible = _rounded_outward(lowest - margin, highest + margin)
        usual = _rounded_outward(2 * first_quartile - third_quartile, 2 * third_quartile - first_quartile)
    holds_codes = len(set(values)) <= MAX_CODES
    return ColumnRange(possible=possible, usual=possible if holds_codes else usual)


def scan_ranges(
    staged: StagedCohort, lesions: Sequence[Lesion], images: Sequence[str]
) -> dict[str, dict[str, _LowAndHigh]]:
    """Gives the range of each measure of the training scans, by image name, for a bundle.

    MR and PET have no scale that scanners share, so their brightness is not among the measures.
    """
    values_by_image: dict[str, dict[str, list[float]]] = {name: {} for name in images}
    for measured in _scan_measures(staged, lesions, images):
        values_by_image[measured.image_name].setdefault(measured.measure, []).append(measured.value)
    ranges = {}
    for name, values_by_measure in values_by_image.items():
        ranges[name] = {measure: _scan_range(measure, values) for measure, values in values_by_measure.items()}
    return ranges


def _scan_range(measure: str, values: Sequence[float]) -> _LowAndHigh:
    lowest = min(values)
    highest = max(values)
    if measure == PIXEL:
        return _rounded_outward(lowest / PIXEL_FACTOR, highest * PIXEL_FACTOR)
    margins = {
        DENSITY: DENSITY_MARGIN_HU,
        B_VALUE: max(B_VALUE_TOLERANCE, B_VALUE_RELATIVE_TOLERANCE * highest),
        HOUNSFIELD: 0,
    }
    return _rounded_outward(lowest - margins[measure], highest + margins[measure])


def _rounded_outward(low: float, high: float) -> _LowAndHigh:
    """Rounds the lower limit down and the upper one up, to two significant digits."""
    rounded_low = Context(prec=2, rounding=ROUND_FLOOR).create_decimal(f"{low:.9g}")
    rounded_high = Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{high:.9g}")
    return float(rounded_low), float(rounded_high)


def range_doubts(staged: StagedCohort, lesions: Sequence[Lesion], inputs: ModelInputs) -> Iterator[Doubt]:
    """Doubts the new patients' values and scans that lie far from those of a model's training.

    `lesions` are those whose scans can be measured. A bundle of the first release has no ranges.
    """
    for column in inputs.column_ranges:
        yield from _column_doubts(staged.cohort, column, inputs.column_ranges)
    for measured in _scan_measures(staged, lesions, list(inputs.scan_ranges)):
        limits = inputs.scan_ranges[measured.image_name].get(measured.measure)
        if limits is None:
            continue
        low, high = limits
        if not low <= measured.value <= high:
            yield _scan_doubt(staged.cohort, measured, low, high)


def _scan_doubt(cohort: Cohort, measured: _ScanMeasure, low: float, high: float) -> Doubt:
    lesion, name, measure, value = measured
    if measure != HOUNSFIELD:
        cause = f"its {measure} is {value:.3g}, where the model expects {low:g} to {high:g}"
    elif value:
        cause = f"it is {HOUNSFIELD}, unlike the model's training scans"
    else:
        cause = f"it is not {HOUNSFIELD}, unlike the model's training scans"
    advice = f"give the model scans in the units of its training, or add --accept {name}"
    cause = f"{lesion.images[name]}: {cause}; {advice}"
    return cohort.doubt(OTHER_UNITS, lesion, cause, column=name, remedies=(REPLACE_FILE,))


def _column_doubts(cohort: Cohort, column: str, ranges: Mapping[str, ColumnRange]) -> Iterator[Doubt]:
    """Doubts each patient whose value is impossible, or unusual in a column that has shifted as a whole."""
    lowest_possible, highest_possible = ranges[column].possible
    lowest_usual, highest_usual = ranges[column].usual
    values = _column_numbers(cohort.lesions, column)
    measured_count = len(_lesion_by_patient(cohort, ~np.isnan(values)))
    is_far = (values < lowest_possible) | (values > highest_possible)
    surely_wrong_count = len(_lesion_by_patient(cohort, is_far))

    # A wrong unit can leave the values possible. AFP × 1000 is still a possible AFP in most patients. It shows only
    # in that most patients are then unusually high.
    for is_unusual in (values < lowest_usual, values > highest_usual):
        unusual_count = len(_lesion_by_patient(cohort, is_unusual))
        if _is_more_than_chance(unusual_count, measured_count, column_count=len(ranges)):
            is_far |= is_unusual
            if unusual_count >= SHARE_FOR_OTHER_UNITS * measured_count:
                surely_wrong_count = max(surely_wrong_count, unusual_count)

    far_lesions = list(_lesion_by_patient(cohort, is_far).values())
    if not far_lesions:
        return
    example = far_lesions[0]
    message = (
        f"{cohort.where(example)}, column {column!r}: {example.value(column):g} is far from the values that the model "
        f"was trained on, most of which lay between {lowest_usual:g} and {highest_usual:g} "
        f"({count(len(far_lesions), 'patient')} in all)"
    )
    kind = FAR_VALUE
    if surely_wrong_count >= REFUSED_FROM_PATIENTS:
        kind = OTHER_UNITS
        message += f"; convert the column to the units of the training, or add --accept {column!r}"
    for lesion in far_lesions:
        yield Doubt(kind, message, patient=lesion.patient, column=column, row=lesion.row, remedies=(CORRECT_TABLE,))


def _is_more_than_chance(unusual_count: int, patient_count: int, column_count: int) -> bool:
    """Whether at least half of the patients lie beyond one usual limit, and too many for chance.

    At most a quarter of the training values lay beyond either limit. The binomial test of that is corrected for the
    number of columns.
    """
    if not unusual_count or unusual_count < patient_count / 2:
        return False
    from scipy.special import bdtrc  # slow to import

    p_value = bdtrc(unusual_count - 1, patient_count, SHARE_BEYOND_A_QUARTILE)
    allowed_chance = STOP_CHANCE if unusual_count >= REFUSED_FROM_PATIENTS else NOTE_CHANCE
    return bool(p_value * column_count < allowed_chance)


def _lesion_by_patient(cohort: Cohort, is_selected: np.ndarray) -> dict[str, Lesion]:
    """Gives one selected lesion, the last, of each patient who has any. `is_selected` has a value for each lesion."""
    selected_lesions = [cohort.lesions[index] for index in np.flatnonzero(is_selected).tolist()]
    return {lesion.patient: lesion for lesion in selected_lesions}


def _column_numbers(lesions: Sequence[Lesion], column: str) -> np.ndarray:
    """Gives each lesion's number in the column, and NaN where it has none."""
    values = (lesion.value(column) for lesion in lesions)
    return np.array([value if isinstance(value, float) else math.nan for value in values])


def _scan_measures(
    staged: StagedCohort, lesions: Sequence[Lesion], image_names: Sequence[str]
) -> Iterator[_ScanMeasure]:
    """Gives the measures that apply to each of these images of each lesion."""
    if not image_names:
        return
    aligned_lesions = set(staged.align(lesions))
    for lesion in lesions:
        for name in image_names:
            if lesion.images[name] not in staged.images:
                continue
            image = staged.image(lesion, name).summary
            yield _ScanMeasure(lesion, name, PIXEL, float(spacing(image.affine).min()))
            if image.b_value is not None and has_one_b_value(name):
                yield _ScanMeasure(lesion, name, B_VALUE, image.b_value)
            if modality(name) == "ct":
                yield _ScanMeasure(lesion, name, HOUNSFIELD, float(not image.not_hounsfield))
                if lesion in aligned_lesions:
                    yield _ScanMeasure(lesion, name, DENSITY, staged.alignment(lesion, name).result.median)
