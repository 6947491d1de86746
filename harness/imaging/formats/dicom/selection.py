"""Which frames of a PACS export are the volume that the user means. Nothing is ever chosen by a guess."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.errors import InputError
from harness.imaging.formats.dicom.frames import SAME_PLACE_MM, Frame, heights
from harness.imaging.formats.dicom.splitting import (
    Stack,
    group_frames,
    instance_order,
    split_into_echoes,
    split_into_phases,
)
from harness.imaging.formats.segments import normalise_name
from harness.imaging.formats.sources import VolumeSelector

DICOM_MODALITIES = {"ct": "CT", "mr": "MR", "pet": "PT"}
"""DICOM's code for each modality of a benchmark's images."""


class SelectedVolume(NamedTuple):
    """The frames of the chosen volume, in no particular order."""

    frames: Stack
    phase_count: int
    """How many phases it was chosen among."""


@dataclass(frozen=True)
class _DicomSeries:
    """The frames that share a series UID. Most series are one stack."""

    uid: str
    stacks: list[Stack]

    @property
    def frames(self) -> list[Frame]:
        return [frame for stack in self.stacks for frame in stack]

    @property
    def number(self) -> int | None:
        return self._first_frame.get("SeriesNumber")

    @property
    def modality(self) -> str | None:
        return self._first_frame.get("Modality")

    @property
    def description(self) -> str:
        return str(self._first_frame.get("SeriesDescription") or "")

    @property
    def _first_frame(self) -> Frame:
        return self.stacks[0][0]

    def matches(self, selector: VolumeSelector) -> bool:
        """Whether the selector allows this series. A modality other than CT, MR and PET is allowed for any image."""
        has_known_modality = self.modality in DICOM_MODALITIES.values()
        if selector.modality and has_known_modality and self.modality != DICOM_MODALITIES[selector.modality]:
            return False
        return selector.series is None or self._is_called(normalise_name(selector.series))

    def _is_called(self, name: str) -> bool:
        """Whether `name` is the series' number, its UID, or its description with `*` for any text."""
        if name.isdecimal():
            return self.number is not None and int(self.number) == int(name)
        pattern = ".*".join(re.escape(part) for part in name.split("*"))
        return name == self.uid or bool(re.fullmatch(pattern, normalise_name(self.description)))

    def describe(self, *, with_uid: bool) -> str:
        """The series as a message lists it, such as `3 'Liver Arterial' (CT, 60 slices)`."""
        details = f"{self.modality}, {len(self.frames)} slices"
        if with_uid:
            details += f", {self.uid}"
        return f"{self.number} {self.description!r} ({details})"


def select_volume(frames: Sequence[Frame], selector: VolumeSelector) -> SelectedVolume:
    """Chooses the series, then the echo, then the phase. Raises `InputError` with the choices if several fit."""
    series = _choose_series(_find_series(frames), selector)
    has_several_stacks = len(series.stacks) > 1

    # The echoes of a series with several stacks are offered as phases.
    echoes = {"": series.frames} if has_several_stacks else split_into_echoes(series.frames)
    echo_frames = set(_choose_by_number(echoes, selector.echo, option="echo", plural="echoes"))

    phases = {}
    for stack_number, stack in enumerate(series.stacks, start=1):
        prefix = f"stack {stack_number} " if has_several_stacks else ""
        for label, phase in split_into_phases([frame for frame in stack if frame in echo_frames]).items():
            phases[f"{prefix}{label}"] = phase
    chosen = _choose_by_number(phases, selector.phase, option="phase", plural="phases")
    return SelectedVolume(chosen, len(phases))


def _find_series(frames: Sequence[Frame]) -> list[_DicomSeries]:
    """All series that hold a volume, in the order of their numbers."""
    without_localisers = [frame for frame in frames if "LOCALIZER" not in (frame.get("ImageType") or ())]
    frames_by_uid = group_frames(without_localisers, lambda frame: str(frame.get("SeriesInstanceUID")))
    all_series = []
    for uid, series_frames in frames_by_uid.items():
        if stacks := _find_stacks(series_frames):
            all_series.append(_DicomSeries(uid, stacks))
    if not all_series:
        raise InputError("no DICOM volume, only single slices, localisers or other files; name a whole series' folder")
    return sorted(all_series, key=lambda series: int(series.number or 0))


def _find_stacks(frames: Sequence[Frame]) -> list[Stack]:
    """Groups the frames of a series into stacks of parallel slices.

    A lone picture in another plane is left out: the scanner adds it to show where the slices lie.
    """
    stacks: list[Stack] = []
    for frame in sorted(frames, key=instance_order):
        matching_stack = next((stack for stack in stacks if stack[0].stacks_with(frame)), None)
        if matching_stack is None:
            stacks.append([frame])
        else:
            matching_stack.append(frame)
    return [stack for stack in stacks if np.ptp(heights(stack)) > SAME_PLACE_MM]


def _choose_series(all_series: Sequence[_DicomSeries], selector: VolumeSelector) -> _DicomSeries:
    """The only series that the selector allows. If there is none or several, an `InputError` lists the choices."""
    matching = [series for series in all_series if series.matches(selector)]
    if len(matching) == 1:
        return matching[0]

    # If two series have the same number, as those of two studies can, the list also shows the UIDs.
    numbers_repeat = len({series.number for series in all_series}) < len(all_series)
    listing = "; ".join(series.describe(with_uid=numbers_repeat) for series in matching or all_series)
    if matching:
        raise InputError(f"{len(matching)} series fit; choose one with `series`: {listing}")
    raise InputError(f"no {_describe_wanted_series(selector)}; it holds {listing}")


def _describe_wanted_series(selector: VolumeSelector) -> str:
    """What the selector asks for, in words such as `MR series 'arterial'`."""
    words = ["series"]
    if modality := DICOM_MODALITIES.get(selector.modality or ""):
        words.insert(0, modality)
    if selector.series:
        words.append(repr(selector.series))
    return " ".join(words)


def _choose_by_number(volumes: dict[str, Stack], number: int | None, *, option: str, plural: str) -> Stack:
    """The volume with this number, counted from 1, or the only one. `option` is the key that gives the number."""
    in_order = list(volumes.values())
    if number is None and len(in_order) == 1:
        return in_order[0]
    if number and number <= len(in_order):
        return in_order[number - 1]

    listing = "; ".join(
        f"{listed_number} ({label.strip() or 'the only one'}, {len(frames)} slices)"
        for listed_number, (label, frames) in enumerate(volumes.items(), start=1)
    )
    if number:
        raise InputError(f"the series has no {option} {number}; it holds {listing}")
    raise InputError(f"the series holds {len(volumes)} {plural}; choose one with `{option}`: {listing}")
