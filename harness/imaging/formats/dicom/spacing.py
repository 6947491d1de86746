"""Measures how far apart the slices of a series are. It uses their positions, since the spacing tags are often wrong.

In this module, step `i` is the distance in millimetres from frame `i` to frame `i + 1`. A run is a stretch of equal
steps, given as an array of their indices. A frame's height is its position along the normal of the slices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import ROUNDING_MM, SAME_PLACE_MM, Frame, heights

STEP_TOLERANCE = 0.02
"""Steps that differ by no more than this share are equal."""
MAX_DRIFT_STEPS = 0.25
"""How far a slice of an evenly spaced series may lie from its exact place, as a share of the usual step."""


class SliceSpacing(NamedTuple):
    """The distance between the slices of a series."""

    step_mm: float
    """The distance from one slice to the next. If it changes along the series, this is that of the finest run."""
    uneven_positions: np.ndarray | None = None
    """Each slice's position in units of `step_mm`, or None if the slices are evenly spaced."""


def slice_spacing(frames: Sequence[Frame]) -> SliceSpacing:
    """Measures the spacing of frames that are sorted by height.

    The step may change where the thickness of the slices does. Duplicate or missing slices raise `InputError`.
    """
    heights_mm = heights(frames)
    steps = np.diff(heights_mm)
    _check_for_duplicates(frames, heights_mm)
    if _is_evenly_spaced(heights_mm):
        return SliceSpacing(float(steps.mean()))

    runs = _runs_of_equal_steps(steps)
    gaps = _unexplained_steps(frames, steps, runs)
    long_runs = [run for run in runs if run.size > 1]
    if len(runs) > 1 and long_runs and not gaps.size:
        return _spacing_of_finest_run(heights_mm, long_runs)
    raise InputError(_describe_gap(frames, heights_mm, gaps))


def _check_for_duplicates(frames: Sequence[Frame], heights_mm: np.ndarray) -> None:
    duplicates = np.flatnonzero(np.diff(heights_mm) < SAME_PLACE_MM)
    if duplicates.size:
        first = duplicates[0]
        raise InputError(
            f"duplicate slices at {duplicates.size} position(s), first at {heights_mm[first]:.1f} mm: "
            f"{frames[first].file_name} and {frames[first + 1].file_name}; remove the copies"
        )


def _is_evenly_spaced(heights_mm: np.ndarray) -> bool:
    """Whether all steps are equal, and their small differences do not add up to a drift of the slices."""
    steps = np.diff(heights_mm)
    max_drift_mm = max(ROUNDING_MM, MAX_DRIFT_STEPS * _usual_step(steps))
    return not _unusual_steps(steps).size and bool(_drift_mm(heights_mm).max() <= max_drift_mm)


def _usual_step(steps: np.ndarray) -> float:
    """The median step. Of two middle ones it is the smaller, so that it is a step which really occurs."""
    return np.sort(steps)[(steps.size - 1) // 2]


def _unusual_steps(steps: np.ndarray) -> np.ndarray:
    """The indices of the steps that differ from the usual one."""
    usual = _usual_step(steps)
    return np.flatnonzero(np.abs(steps - usual) > _tolerance_mm(usual))


def _drift_mm(heights_mm: np.ndarray) -> np.ndarray:
    """How far each slice lies from where even spacing would put it."""
    return np.abs(heights_mm - np.linspace(heights_mm[0], heights_mm[-1], heights_mm.size))


def _tolerance_mm(step: float | np.ndarray) -> np.ndarray:
    """How much another step may differ from this one and still be equal to it."""
    return np.maximum(ROUNDING_MM, STEP_TOLERANCE * step)


def _runs_of_equal_steps(steps: np.ndarray) -> list[np.ndarray]:
    differs_from_previous = np.abs(np.diff(steps)) > _tolerance_mm(steps[1:])
    run_starts = np.flatnonzero(differs_from_previous) + 1
    return np.split(np.arange(steps.size), run_starts)


def _unexplained_steps(frames: Sequence[Frame], steps: np.ndarray, runs: Sequence[np.ndarray]) -> np.ndarray:
    """The indices of the steps that a change of slice thickness does not explain.

    If any frame states no thickness, all steps count as unexplained.
    """
    thickness = np.array([float(frame.get("SliceThickness") or 0) for frame in frames])
    if not thickness.all():
        return np.arange(steps.size)
    thicker_of_pair = np.maximum(thickness[:-1], thickness[1:])
    keeps_thickness = np.diff(thickness) == 0

    # MRI may leave a gap between its slices, but the gap is the same share of the thickness in the whole series.
    step_per_thickness = 1.0
    if keeps_thickness.any():
        step_per_thickness = max(1.0, (steps / thicker_of_pair)[keeps_thickness].min())
    is_too_long = steps > step_per_thickness * thicker_of_pair + _tolerance_mm(steps)
    # A step that is like neither of its neighbours is expected only where the thickness changes.
    is_alone = np.concatenate([np.full(run.size, run.size == 1) for run in runs])
    return np.flatnonzero(is_too_long | (is_alone & keeps_thickness))


def _spacing_of_finest_run(heights_mm: np.ndarray, runs: Sequence[np.ndarray]) -> SliceSpacing:
    """Measures all slices in the steps of the finest run. Of runs that agree to 0.1 mm, the longest is taken."""
    steps = np.diff(heights_mm)
    finest = min(runs, key=lambda run: (round(steps[run].mean(), 1), -run.size))
    step_mm = float(steps[finest].mean())
    first_slice = finest[0]
    positions = (heights_mm - heights_mm[first_slice]) / step_mm
    # The run's own slices get whole numbers, without the rounding errors of their positions.
    slice_count = finest.size + 1
    positions[first_slice : first_slice + slice_count] = np.arange(slice_count)
    return SliceSpacing(step_mm, positions)


def _describe_gap(frames: Sequence[Frame], heights_mm: np.ndarray, gaps: np.ndarray) -> str:
    """The message about the first place where slices seem to be missing. `gaps` are the unexplained steps."""
    steps = np.diff(heights_mm)
    # The best evidence is a step that is both unusual and unexplained, then an unusual one, then the largest drift.
    suspects = _unusual_steps(steps)
    if np.isin(suspects, gaps).any():
        suspects = np.intersect1d(suspects, gaps)
    step_of_largest_drift = min(int(_drift_mm(heights_mm).argmax()), steps.size - 1)
    below = suspects[0] if suspects.size else step_of_largest_drift
    above = below + 1
    return (
        f"missing or unevenly spaced slices: {steps[below]:.2f} mm between {frames[below].file_name} at "
        f"{heights_mm[below]:.1f} mm and {frames[above].file_name} at {heights_mm[above]:.1f} mm, where the usual "
        f"step is {_usual_step(steps):.2f} mm ({max(suspects.size, 1)} such place(s)); export the series again"
    )
