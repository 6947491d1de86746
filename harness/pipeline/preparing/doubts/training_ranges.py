"""The values that a model was trained on, and the new patients who lie far from them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from harness.bundles.config import ColumnRange, ConfidenceInterval, ModelInputs
from harness.cohort.model import Cohort, Lesion
from harness.contract import modality
from harness.doubts import Doubt, DoubtKind
from harness.imaging.affines import spacing
from harness.pipeline.preparing.staging import StagedCohort
from harness.wording import count

OTHER_UNITS = DoubtKind("other units", "values are far from those of the training cohort", stops=True)
FAR_VALUE = DoubtKind("far value", "a value is far from those of the training cohort")

REFUSED_FROM_PATIENTS = 10
MAX_CODES = 6
"""Which of so few codes is the usual one differs between hospitals, and says nothing about units."""
STOP_CHANCE, NOTE_CHANCE = 0.001, 0.1
"""How often chance may shift some column, among many patients and among a few."""
MANY_COLUMNS = 50
PIXEL_FACTOR, DENSITY_MARGIN_HU = 4.0, 300.0
PIXEL, DENSITY, B_VALUE = "pixel size in mm", "lesion density in HU", "b-value"
HOUNSFIELD = "in Hounsfield units"
"""1 or 0, since a user may have accepted training scans that are not."""


def column_ranges(lesions: Sequence[Lesion], columns: Sequence[str]) -> dict[str, ColumnRange]:
    """The limits are widened and rounded, so that none is a patient's own value."""
    ranges = {}
    for column in columns:
        values = _numbers(lesions, column)
        values = values[~np.isnan(values)]
        low, first, third, high = np.quantile(values, [0, 0.25, 0.75, 1])
        if low >= 0:  # A change of unit multiplies, and laboratory values span orders of magnitude.
            factor = np.clip((high / values[values > 0].min()) ** 0.25, 1.5, 5)
            possible, usual = _rounded(low / factor, high * factor), _rounded(first / 2, third * 2)
        else:
            margin = (high - low) * (10 if len(columns) > MANY_COLUMNS else 1)  # Texture features have long tails.
            possible, usual = _rounded(low - margin, high + margin), _rounded(2 * first - third, 2 * third - first)
        ranges[column] = ColumnRange(possible=possible, usual=usual if len(set(values)) > MAX_CODES else possible)
    return ranges


def scan_ranges(
    staged: StagedCohort, lesions: Sequence[Lesion], images: Sequence[str]
) -> dict[str, dict[str, ConfidenceInterval]]:
    """By image and measure. MR and PET have no scale that scanners share, so theirs is not kept."""
    found: dict[str, dict[str, list[float]]] = {name: {} for name in images}
    for _, name, measure, value in _scan_measures(staged, lesions, images):
        found[name].setdefault(measure, []).append(value)
    return {
        name: {measure: _scan_limits(measure, min(values), max(values)) for measure, values in own.items()}
        for name, own in found.items()
    }


def range_doubts(staged: StagedCohort, lesions: Sequence[Lesion], inputs: ModelInputs) -> Iterator[Doubt]:
    """`lesions` are those whose scans can be measured. A bundle of the first release has no ranges."""
    yield from _column_doubts(staged.cohort, inputs.column_ranges)
    for lesion, name, measure, value in _scan_measures(staged, lesions, list(inputs.scan_ranges)):
        low, high = inputs.scan_ranges[name].get(measure, (value, value))
        if not low <= value <= high:
            cause = f"its {measure} is {value:.3g}, where the model expects {low:g} to {high:g}"
            if measure == HOUNSFIELD:
                cause = f"it is {'' if value else 'not '}{HOUNSFIELD}, unlike the model's training scans"
            remedy = f"give the model scans in the units of its training, or add --accept {name}"
            yield staged.cohort.doubt(OTHER_UNITS, lesion, f"{lesion.images[name]}: {cause}; {remedy}", name)


def _column_doubts(cohort: Cohort, ranges: Mapping[str, ColumnRange]) -> Iterator[Doubt]:
    for column, limits in ranges.items():
        values = _numbers(cohort.lesions, column)
        is_far = (values < limits.possible[0]) | (values > limits.possible[1])
        beyond_doubt, measured = len(_patients(cohort, is_far)), len(_patients(cohort, ~np.isnan(values)))
        # AFP × 1000 is still a possible AFP in most patients, but then most are unusually high.
        for is_unusual in (values < limits.usual[0], values > limits.usual[1]):
            if _is_no_chance(unusual := len(_patients(cohort, is_unusual)), measured, len(ranges)):
                is_far |= is_unusual
                # Another hospital's patients may shift half of a column, but hardly three quarters.
                beyond_doubt = max(beyond_doubt, unusual if unusual >= 0.75 * measured else 0)
        if not (far := _patients(cohort, is_far)):
            continue
        first = next(iter(far.values()))
        message = (
            f"{cohort.where(first)}, column {column!r}: {first.value(column):g} is far from the values that the model "
            f"was trained on, most of which lay between {limits.usual[0]:g} and {limits.usual[1]:g} "
            f"({count(len(far), 'patient')} in all)"
        )
        kind = OTHER_UNITS if beyond_doubt >= REFUSED_FROM_PATIENTS else FAR_VALUE
        message += f"; convert the column to the units of the training, or add --accept {column!r}" * kind.stops
        yield from (Doubt(kind, message, patient, column) for patient in far)


def _is_no_chance(beyond: int, patients: int, columns: int) -> bool:
    """At most a quarter of the training values lay beyond either of the usual limits."""
    if not beyond or beyond < patients / 2:
        return False
    from scipy.special import bdtrc  # slow to import

    chance = STOP_CHANCE if beyond >= REFUSED_FROM_PATIENTS else NOTE_CHANCE
    return bool(bdtrc(beyond - 1, patients, 0.25) * columns < chance)


def _patients(cohort: Cohort, chosen: np.ndarray) -> dict[str, Lesion]:
    return {cohort.lesions[index].patient: cohort.lesions[index] for index in np.flatnonzero(chosen).tolist()}


def _numbers(lesions: Sequence[Lesion], column: str) -> np.ndarray:
    values = (lesion.value(column) for lesion in lesions)
    return np.array([value if isinstance(value, float) else math.nan for value in values])


def _scan_measures(
    staged: StagedCohort, lesions: Sequence[Lesion], images: Sequence[str]
) -> Iterator[tuple[Lesion, str, str, float]]:
    aligned = set(staged.align(lesions) if images else ())
    for lesion in lesions:
        for name in images:
            if volume := staged.images.get(lesion.images[name]):
                yield lesion, name, PIXEL, float(spacing(volume.facts.affine).min())
                if volume.facts.b_value is not None and "adc" not in name.split("_"):
                    yield lesion, name, B_VALUE, volume.facts.b_value
                if modality(name) == "ct":
                    yield lesion, name, HOUNSFIELD, float(not volume.facts.not_hounsfield)
                if modality(name) == "ct" and lesion in aligned:
                    yield lesion, name, DENSITY, staged.alignment(lesion, name).result.median


def _scan_limits(measure: str, low: float, high: float) -> ConfidenceInterval:
    if measure == PIXEL:
        return _rounded(low / PIXEL_FACTOR, high * PIXEL_FACTOR)
    margin = {DENSITY: DENSITY_MARGIN_HU, B_VALUE: max(5, 0.05 * high), HOUNSFIELD: 0}[measure]
    return _rounded(low - margin, high + margin)


def _rounded(low: float, high: float) -> ConfidenceInterval:
    """Outward, to two digits."""
    down, up = (Context(prec=2, rounding=rounding) for rounding in (ROUND_FLOOR, ROUND_CEILING))
    return float(down.create_decimal(f"{low:.9g}")), float(up.create_decimal(f"{high:.9g}"))
