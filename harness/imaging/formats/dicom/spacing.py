"""How far apart the slices of a series are. Only their positions say so: the spacing tags are often wrong."""

from collections.abc import Sequence

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import ROUNDING_MM, SAME_PLACE_MM, Frame, heights


def step_and_levels(frames: Sequence[Frame]) -> tuple[float, np.ndarray | None]:
    """For sorted frames. Where the step changes along the series: the finest, and each slice's place in such steps."""
    along = heights(frames)
    steps = np.diff(along)
    if (twins := np.flatnonzero(steps < SAME_PLACE_MM)).size:
        i = twins[0]
        raise InputError(
            f"duplicate slices at {twins.size} position(s), first at {along[i]:.1f} mm: "
            f"{frames[i].name} and {frames[i + 1].name}; remove the copies"
        )
    usual = np.sort(steps)[(steps.size - 1) // 2]
    odd = np.flatnonzero(np.abs(steps - usual) > _tolerance(usual))
    drift = np.abs(along - np.linspace(along[0], along[-1], along.size))
    if not odd.size and drift.max() <= max(ROUNDING_MM, usual / 4):
        return float(steps.mean()), None

    runs = np.split(np.arange(steps.size), np.flatnonzero(np.abs(np.diff(steps)) > _tolerance(steps[1:])) + 1)
    gaps = _gaps(frames, steps, runs)
    sections = [run for run in runs if run.size > 1]
    if len(runs) > 1 and sections and not gaps.size:
        finest = min(sections, key=lambda run: (round(steps[run].mean(), 1), -run.size))
        step = float(steps[finest].mean())
        levels = (along - along[finest[0]]) / step
        levels[finest[0] : finest[-1] + 2] = np.arange(finest.size + 1)  # without the rounding of the positions
        return step, levels
    odd = odd if not np.isin(odd, gaps).any() else np.intersect1d(odd, gaps)
    i = odd[0] if odd.size else min(int(drift.argmax()), steps.size - 1)
    raise InputError(
        f"missing or unevenly spaced slices: {steps[i]:.2f} mm between {frames[i].name} at {along[i]:.1f} mm and "
        f"{frames[i + 1].name} at {along[i + 1]:.1f} mm, where the usual step is {usual:.2f} mm "
        f"({max(odd.size, 1)} such place(s)); export the series again"
    )


def _tolerance(step: np.ndarray) -> np.ndarray:
    return np.maximum(ROUNDING_MM, 0.02 * step)


def _gaps(frames: Sequence[Frame], steps: np.ndarray, runs: Sequence[np.ndarray]) -> np.ndarray:
    """The steps that a change of protocol does not explain. `runs` are the stretches of equal steps."""
    thickness = np.array([float(frame.get("SliceThickness") or 0) for frame in frames])
    if not thickness.all():
        return np.arange(steps.size)
    thicker, changes = np.maximum(thickness[:-1], thickness[1:]), np.diff(thickness) != 0
    # MRI leaves room between its slices, but the same share all along.
    room = max(1.0, (steps / thicker)[~changes].min(initial=np.inf)) if not changes.all() else 1.0
    is_alone = np.concatenate([np.full(run.size, run.size == 1) for run in runs])
    return np.flatnonzero((steps > room * thicker + _tolerance(steps)) | (is_alone & ~changes))
