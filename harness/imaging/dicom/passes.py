"""Finds the passes of a series in which each slice has its own time, from the pauses between them."""

from collections.abc import Sequence
from datetime import date

import numpy as np
from pydicom.valuerep import DA, TM

from harness.imaging.dicom.frames import Frame

MIN_PAUSE_S = 3.0
MIN_PAUSE_IN_SLICE_TIMES = 5


def passes(frames: Sequence[Frame]) -> dict[str, list[Frame]]:
    """In order of time, by when each starts. Empty where a frame has no time."""
    try:
        seconds = np.array([_seconds(frame) for frame in frames])
    except ValueError:
        return {}
    order = np.argsort(seconds, kind="stable")
    waits = np.diff(seconds[order])
    pause = max(MIN_PAUSE_S, MIN_PAUSE_IN_SLICE_TIMES * float(np.median(waits)))
    parts = np.split(order, np.flatnonzero(waits > pause) + 1)
    return {f" from second {seconds[part[0]] - seconds.min():.0f}": [frames[i] for i in part] for part in parts}


def _seconds(frame: Frame) -> float:
    day, clock = frame.get("AcquisitionDate"), frame.get("AcquisitionTime")
    if (moment := frame.get("FrameAcquisitionDateTime")) or (
        not clock and (moment := frame.get("AcquisitionDateTime"))
    ):
        day, clock = str(moment)[:8], str(moment)[8:].partition("+")[0].partition("-")[0]
    time = TM(str(clock or ""))
    if time is None:
        raise ValueError("no time")
    days = (DA(str(day or "")) or date.min).toordinal()
    return ((days * 24 + time.hour) * 60 + time.minute) * 60 + time.second + time.microsecond / 1e6
