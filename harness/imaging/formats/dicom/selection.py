"""Which frames of a PACS export are the volume that the user means. Nothing is ever chosen by a guess."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import SAME_PLACE_MM, Frame, heights, same_plane
from harness.imaging.formats.sources import VolumeSelector, folded

Stack = list[Frame]

MODALITIES = {"ct": "CT", "mr": "MR", "pet": "PT"}
ECHO_TAGS = {"echo time": ("EffectiveEchoTime", "EchoTime"), "echo number": ("EchoNumbers",)}
PHASE_TAGS = {
    "time point": ("TemporalPositionIndex", "TemporalPositionIdentifier"),
    "b-value": ("DiffusionBValue",),
    "acquisition": ("FrameAcquisitionNumber", "AcquisitionNumber"),
    "trigger time": ("TriggerTime",),
    "acquired at": ("AcquisitionTime",),
    "type": ("FrameType", "ImageType"),
}
VARY_WITHIN_A_VOLUME = ("acquisition", "trigger time", "acquired at")
MIN_PAUSE_S = 3.0
MIN_PAUSE_IN_SLICE_TIMES = 5


def select(frames: Sequence[Frame], pick: VolumeSelector) -> tuple[Stack, int]:
    """The chosen volume, and the number of phases it is one of."""
    stacks = _series(frames, pick)
    whole = [frame for stack in stacks for frame in stack]
    echo = set(_one(_split(whole, ECHO_TAGS) if len(stacks) == 1 else {"": whole}, pick.echo, "echo", "echoes"))
    phases: dict[str, Stack] = {}
    for number, stack in enumerate(stacks, start=1):
        prefix = f"stack {number} " if len(stacks) > 1 else ""
        for label, part in _split([frame for frame in stack if frame in echo], PHASE_TAGS | ECHO_TAGS).items():
            repeats = _split_by_order(part) or _split_by_pauses(part) or {"": part}
            phases |= {f"{prefix}{label}{more}": own for more, own in repeats.items()}
    return _one(phases, pick.phase, "phase", "phases"), len(phases)


def _series(frames: Sequence[Frame], pick: VolumeSelector) -> list[Stack]:
    """The stacks of parallel slices in the chosen series."""
    scans = [frame for frame in frames if "LOCALIZER" not in (frame.get("ImageType") or ())]
    every = [stacks for own in _grouped(scans, _uid).values() if (stacks := _stacks(own))]
    if not every:
        raise InputError("no DICOM volume, only single slices, localisers or other files; name a whole series' folder")
    every.sort(key=lambda stacks: int(stacks[0][0].get("SeriesNumber") or 0))
    found = [stacks for stacks in every if _matches(stacks[0][0], pick)]
    if len(found) == 1:
        return found[0]
    # A number that two studies share needs the UID.
    with_uid = len({stacks[0][0].get("SeriesNumber") for stacks in every}) < len(every)
    listed = "; ".join(_describe(stacks, with_uid) for stacks in found or every)
    if found:
        raise InputError(f"{len(found)} series fit; choose one with `series`: {listed}")
    wanted = [MODALITIES.get(pick.modality or ""), "series", pick.series and repr(pick.series)]
    raise InputError(f"no {' '.join(filter(None, wanted))}; it holds {listed}")


def _uid(frame: Frame) -> str:
    return str(frame.get("SeriesInstanceUID"))


def _matches(frame: Frame, pick: VolumeSelector) -> bool:
    modality = frame.get("Modality")
    if pick.modality and modality in MODALITIES.values() and modality != MODALITIES[pick.modality]:
        return False
    if pick.series is None:
        return True
    wanted, number = folded(pick.series), frame.get("SeriesNumber")
    if wanted.isdecimal():
        return number is not None and int(number) == int(wanted)
    pattern = ".*".join(map(re.escape, wanted.split("*")))
    return wanted == _uid(frame) or bool(re.fullmatch(pattern, folded(frame.get("SeriesDescription") or "")))


def _describe(stacks: Sequence[Stack], with_uid: bool) -> str:
    frame = stacks[0][0]
    details = f"{frame.get('Modality')}, {sum(map(len, stacks))} slices{f', {_uid(frame)}' if with_uid else ''}"
    return f"{frame.get('SeriesNumber')} {str(frame.get('SeriesDescription') or '')!r} ({details})"


def _stacks(frames: Stack) -> list[Stack]:
    """A lone picture in another plane is the scanner's note of where the slices lie."""
    stacks: list[Stack] = []
    for frame in sorted(frames, key=_instance):
        stack = next((stack for stack in stacks if same_plane(stack[0].plane, frame.plane)), None)
        if stack is None:
            stacks.append([frame])
        else:
            stack.append(frame)
    return [stack for stack in stacks if np.ptp(heights(stack)) > SAME_PLACE_MM]


def _split(frames: Stack, tags: dict[str, tuple[str, ...]]) -> dict[str, Stack]:
    """The volumes that cover the same anatomy and that the tags tell apart, in order, by what to call them.

    A tag that changes along one volume (step-and-shoot CT, interleaved breath-holds) splits nothing.
    """
    slices_overlap = _slices_overlap(frames)
    for title, keywords in tags.items():
        if title in VARY_WITHIN_A_VOLUME and not slices_overlap:
            continue
        groups = _grouped(frames, lambda frame: _sortable(frame.get(*keywords)))  # noqa: B023
        if _cover_the_same_anatomy(list(groups.values())):
            return {
                f"{title} {value[1]} {label}".strip(): part
                for _, value in sorted((_day(group, title), value) for value, group in groups.items())
                for label, part in _split(groups[value], tags).items()
            }
    return {"": frames}


def _slices_overlap(frames: Stack) -> bool:
    closest = np.diff(np.sort(heights(frames))).min(initial=np.inf)
    return bool(closest < 0.75 * float(frames[0].get("SliceThickness") or np.inf))


def _cover_the_same_anatomy(parts: Sequence[Stack]) -> bool:
    if len(parts) < 2:
        return False
    spans = [heights(part, parts[0][0].axes[2]) for part in parts]
    return bool(min(map(np.max, spans)) - max(map(np.min, spans)) > SAME_PLACE_MM)


def _split_by_pauses(frames: Stack) -> dict[str, Stack]:
    """Where each slice has its own time, the pauses show the passes. They come in order of time."""
    # MRI may fill in the slices of one volume over several breath-holds. A CT that comes back is in another phase.
    if len(frames) < 2 or not (frames[0].get("Modality") == "CT" or _slices_overlap(frames)):
        return {}
    try:
        seconds = np.array([frame.seconds() for frame in frames])
    except ValueError:
        return {}
    order = np.argsort(seconds, kind="stable")
    waits = np.diff(seconds[order])
    pause = max(MIN_PAUSE_S, MIN_PAUSE_IN_SLICE_TIMES * float(np.median(waits)))
    parts = np.split(order, np.flatnonzero(waits > pause) + 1)
    passes = {f" from second {seconds[part[0]] - seconds.min():.0f}": [frames[i] for i in part] for part in parts}
    return passes if _cover_the_same_anatomy(list(passes.values())) else {}


def _day(frames: Stack, title: str) -> str:
    """A scan may cross midnight."""
    return str(frames[0].get("AcquisitionDate") or "") if title == "acquired at" else ""


def _split_by_order(frames: Stack) -> dict[str, Stack]:
    """Where no tag tells volumes apart but every position repeats equally often, the scanner's numbering does."""
    normal = frames[0].axes[2]
    places = list(_grouped(sorted(frames, key=_instance), lambda f: round(float(f.position @ normal), 2)).values())
    repeats = len(places[0])
    if repeats == 1 or any(len(own) != repeats or len(set(map(_instance, own))) < repeats for own in places):
        return {}
    return {f" repeat {i + 1}": [own[i] for own in places] for i in range(repeats)}


def _one(parts: dict[str, Stack], wanted: int | None, key: str, plural: str) -> Stack:
    if len(parts) == 1 and wanted in (None, 1):
        return next(iter(parts.values()))
    if wanted and wanted <= len(parts):
        return list(parts.values())[wanted - 1]
    listed = "; ".join(
        f"{number} ({label.strip() or 'the only one'}, {len(part)} slices)"
        for number, (label, part) in enumerate(parts.items(), start=1)
    )
    if wanted:
        raise InputError(f"the series has no {key} {wanted}; it holds {listed}")
    raise InputError(f"the series holds {len(parts)} {plural}; choose one with `{key}`: {listed}")


def _instance(frame: Frame) -> tuple[int, int]:
    return int(frame.get("InstanceNumber") or 0), frame.index


def _sortable(value: Any) -> tuple[float, str]:
    if isinstance(value, int | float):
        return float(value), f"{float(value):g}"
    return 0.0, value if isinstance(value, str) else "/".join(map(str, value or ()))


def _grouped(frames: Sequence[Frame], key: Callable[[Frame], Any]) -> dict[Any, Stack]:
    groups: dict[Any, Stack] = {}
    for frame in frames:
        groups.setdefault(key(frame), []).append(frame)
    return groups
