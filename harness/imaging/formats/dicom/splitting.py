"""Splits the frames of one DICOM series into the volumes that it holds: its echoes, and its phases.

Each function that splits returns the volumes in their order, by a label that tells the user which is which.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from harness.imaging.formats.dicom.frames import SAME_PLACE_MM, Frame, heights

Stack = list[Frame]
"""Parallel frames with the same pixel size and shape."""
GroupKey = TypeVar("GroupKey", bound=Hashable)


class VolumeTag(NamedTuple):
    """An attribute whose values can tell the volumes of a series apart."""

    title: str
    """The tag's name in the labels of the volumes, such as "echo time"."""
    keywords: tuple[str, ...]
    """The DICOM keywords that may hold the value. The first one that a frame has is used."""
    may_vary_within_volume: bool = False
    """Whether the value may differ between the slices of one volume. Such a tag splits only if slices overlap."""
    is_time_of_day: bool = False


class _TagValue(NamedTuple):
    """The value of a `VolumeTag`, in a form that sorts numbers as numbers."""

    number: float
    text: str


ECHO_TAGS = (
    VolumeTag("echo time", ("EffectiveEchoTime", "EchoTime")),
    VolumeTag("echo number", ("EchoNumbers",)),
)
PHASE_TAGS = (
    VolumeTag("time point", ("TemporalPositionIndex", "TemporalPositionIdentifier")),
    VolumeTag("b-value", ("DiffusionBValue",)),
    VolumeTag("acquisition", ("FrameAcquisitionNumber", "AcquisitionNumber"), may_vary_within_volume=True),
    VolumeTag("trigger time", ("TriggerTime",), may_vary_within_volume=True),
    VolumeTag("acquired at", ("AcquisitionTime",), may_vary_within_volume=True, is_time_of_day=True),
    VolumeTag("type", ("FrameType", "ImageType")),
)

OVERLAP_BELOW_THICKNESSES = 0.75
"""Two slices overlap if they are closer together than this share of their thickness."""
# A wait between two slices is a pause if it is longer than both of these.
MIN_PAUSE_SECONDS = 3.0
MIN_PAUSE_IN_USUAL_WAITS = 5


def split_into_echoes(frames: Stack) -> dict[str, Stack]:
    """Splits by the echo time, or else by the echo number."""
    return _split_by_tags(frames, ECHO_TAGS)


def split_into_phases(frames: Stack) -> dict[str, Stack]:
    """Splits by the tags first. Each part is then split by its instance numbers, or else by pauses in its times."""
    phases = {}
    for tag_label, part in _split_by_tags(frames, PHASE_TAGS + ECHO_TAGS).items():
        repeats = _split_by_instance_numbers(part) or _split_by_pauses(part) or {"": part}
        for repeat_label, repeat in repeats.items():
            phases[f"{tag_label}{repeat_label}"] = repeat
    return phases


def group_frames(frames: Iterable[Frame], key: Callable[[Frame], GroupKey]) -> dict[GroupKey, list[Frame]]:
    """Groups the frames by their key, and keeps their order."""
    groups: dict[GroupKey, list[Frame]] = {}
    for frame in frames:
        groups.setdefault(key(frame), []).append(frame)
    return groups


def instance_order(frame: Frame) -> tuple[int, int]:
    """A key that sorts frames as the scanner has numbered them."""
    return int(frame.get("InstanceNumber") or 0), frame.index


def _split_by_tags(frames: Stack, tags: Sequence[VolumeTag]) -> dict[str, Stack]:
    """Splits by the first tag whose groups cover the same anatomy, and then splits each group in the same way.

    A tag that changes along one volume (step-and-shoot CT, interleaved breath-holds) splits nothing.
    Frames that no tag splits are one volume with an empty label.
    """
    slices_overlap = _slices_overlap(frames)
    for tag in tags:
        if tag.may_vary_within_volume and not slices_overlap:
            continue
        groups = _group_by_tag(frames, tag)
        if not _cover_the_same_anatomy(list(groups.values())):
            continue
        volumes = {}
        for value in _values_in_order(groups, tag):
            for inner_label, volume in _split_by_tags(groups[value], tags).items():
                volumes[f"{tag.title} {value.text} {inner_label}".strip()] = volume
        return volumes
    return {"": frames}


def _group_by_tag(frames: Stack, tag: VolumeTag) -> dict[_TagValue, Stack]:
    return group_frames(frames, lambda frame: _tag_value(frame, tag))


def _tag_value(frame: Frame, tag: VolumeTag) -> _TagValue:
    value = frame.get(*tag.keywords)
    if isinstance(value, int | float):
        return _TagValue(float(value), f"{float(value):g}")
    if isinstance(value, str):
        return _TagValue(0.0, value)
    return _TagValue(0.0, "/".join(str(part) for part in value or ()))


def _values_in_order(groups: dict[_TagValue, Stack], tag: VolumeTag) -> list[_TagValue]:
    """Sorts the values of a tag. Times of day are sorted by their date first, since a scan may cross midnight."""
    if not tag.is_time_of_day:
        return sorted(groups)
    dates = {value: str(frames[0].get("AcquisitionDate") or "") for value, frames in groups.items()}
    return sorted(groups, key=lambda value: (dates[value], value))


def _split_by_instance_numbers(frames: Stack) -> dict[str, Stack]:
    """Splits into repeats by the scanner's numbering. Empty unless every position repeats, and equally often."""
    normal = frames[0].normal
    by_height = group_frames(sorted(frames, key=instance_order), lambda frame: round(float(frame.position @ normal), 2))
    frames_by_position = list(by_height.values())
    repeat_count = len(frames_by_position[0])
    if repeat_count == 1:
        return {}
    for same_position in frames_by_position:
        different_numbers = {instance_order(frame) for frame in same_position}
        if len(same_position) != repeat_count or len(different_numbers) < repeat_count:
            return {}
    repeats = zip(*frames_by_position, strict=True)
    return {f" repeat {number}": list(repeat) for number, repeat in enumerate(repeats, start=1)}


def _split_by_pauses(frames: Stack) -> dict[str, Stack]:
    """Splits at the pauses in the slices' times. Empty unless that gives several passes over the same anatomy."""
    if len(frames) <= 1:
        return {}
    # MRI may acquire the slices of one volume over several breath-holds, so a pause splits it only if slices overlap. A
    # CT that scans the same anatomy again is always in another phase.
    if frames[0].get("Modality") != "CT" and not _slices_overlap(frames):
        return {}
    try:
        seconds = np.array([frame.acquisition_seconds() for frame in frames])
    except ValueError:
        return {}

    in_order_of_time = np.argsort(seconds, kind="stable")
    waits = np.diff(seconds[in_order_of_time])
    shortest_pause = max(MIN_PAUSE_SECONDS, MIN_PAUSE_IN_USUAL_WAITS * float(np.median(waits)))
    pass_starts = np.flatnonzero(waits > shortest_pause) + 1
    passes = {}
    for indices in np.split(in_order_of_time, pass_starts):
        start_second = seconds[indices[0]] - seconds.min()
        passes[f" from second {start_second:.0f}"] = [frames[index] for index in indices]
    return passes if _cover_the_same_anatomy(list(passes.values())) else {}


def _slices_overlap(frames: Stack) -> bool:
    """Whether any two slices overlap. If their thickness is not known, they are assumed to overlap."""
    smallest_step = np.diff(np.sort(heights(frames))).min(initial=np.inf)
    thickness = float(frames[0].get("SliceThickness") or np.inf)
    return bool(smallest_step < OVERLAP_BELOW_THICKNESSES * thickness)


def _cover_the_same_anatomy(parts: Sequence[Stack]) -> bool:
    """Whether there are several parts, and some range of heights lies within all of them."""
    if len(parts) <= 1:
        return False
    normal = parts[0][0].normal
    heights_of_parts = [heights(part, normal) for part in parts]
    lowest_top = min(heights_mm.max() for heights_mm in heights_of_parts)
    highest_bottom = max(heights_mm.min() for heights_mm in heights_of_parts)
    return bool(lowest_top - highest_bottom > SAME_PLACE_MM)
