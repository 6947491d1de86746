"""Chooses one of the structures in a mask file, by the name or number that the user gives as `segment`."""

from collections.abc import Mapping

from harness.errors import InputError

SegmentChoice = int | str | None
"""A structure's number or name. None asks for the only structure."""


def normalise_name(name: object) -> str:
    """The name in lower case and with single spaces, for comparing."""
    return " ".join(str(name).casefold().split())


def segment_number(segment: SegmentChoice) -> int | None:
    """The segment as a number, such as 2 for both 2 and "2". None if it is a name or is not given."""
    text = str(segment)
    return int(text) if text.isdecimal() else None


def choose_segment(names: Mapping[int, str], segment: SegmentChoice) -> int:
    """The number of the structure that `segment` means. `names` has each structure's name, or "", by its number."""
    if not names:
        raise InputError("the mask is empty")
    matching = [number for number, name in names.items() if _matches(segment, number, name)]
    if len(matching) == 1:
        return matching[0]

    listing = ", ".join(f"{number} {name!r}" if name else str(number) for number, name in names.items())
    if segment is None:
        raise InputError(f"the mask holds several structures ({listing}); choose one with `segment`")
    if matching:
        raise InputError(f"segment {segment!r} could be more than one of {listing}; choose another name or number")
    raise InputError(f"the mask has no segment {segment!r}; it holds {listing}")


def _matches(segment: SegmentChoice, number: int, name: str) -> bool:
    return segment is None or normalise_name(segment) in (str(number), normalise_name(name))
