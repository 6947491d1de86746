"""Each row's follow-up, which only the report uses."""

import math
import re
from collections.abc import Iterator, Sequence

from harness.cohort.benchmark import Endpoint
from harness.cohort.columns import categories, coding
from harness.cohort.columns.column import Column
from harness.cohort.columns.missing_codes import MISSING_CODE, USUAL_CODE, doubt_codes
from harness.cohort.model import FollowUp
from harness.doubts import Doubt
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy

NEGATIVE_TIME = "negative time"
UNCLEAR_EVENT = "unclear event"
UNUSED_EVENT_VALUES = "unused event values"

EVENT_WORDS = ("dead", "died", "deceased", "death", "recurred", "recurrence", "relapse", "event", "死亡", "复发")
CENSORED_WORDS = (
    *("alive", "living", "censored", "no recurrence", "disease free", "disease-free"),
    *("存活", "生存", "未复发", "无复发"),
)
NOT_KNOWN = re.compile(r"\[?(unknown|unk|missing|not (available|known|reported)|\?+|不详|未知)\]?")

_LIST_THE_EVENTS = Remedy(Action.SET_KEY, "survival.positive")
"""This remedy asks for the whole list `positive`, since every value that the list lacks counts as censored."""


def follow_ups(endpoint: Endpoint, times: Sequence[float], event_column: Column) -> list[FollowUp | None]:
    """Each row's follow-up, or None for a row that lacks the time or the event."""
    is_event = _meanings_of_cells(endpoint, event_column)
    return [
        FollowUp(time, is_event[text]) if text in is_event and math.isfinite(time) else None
        for time, text in zip(times, event_column.texts(), strict=True)
    ]


def time_problems(time_column: Column, times: Sequence[float]) -> Iterator[Problem]:
    for position, time in enumerate(times):
        if time < 0:
            cause = "a time cannot be negative; correct it, or list it under `missing`"
            remedies = [CORRECT_TABLE, time_column.remedy_as_missing(time_column.cells[position])]
            yield time_column.problem(NEGATIVE_TIME, position, cause, remedies)


def event_problems(endpoint: Endpoint, event_column: Column) -> Iterator[Problem]:
    """A problem for the first cell that may or may not mean an event, and one if `positive` matches no cell."""
    remedies = [_LIST_THE_EVENTS, CORRECT_TABLE]
    is_event = _meanings_of_cells(endpoint, event_column)
    for position, text in enumerate(event_column.texts()):
        if text and text not in is_event:
            cause = (
                f"it is not clear whether {text!r} is an event; "
                "list the values that mean an event under `positive` in [survival]"
            )
            yield event_column.problem(UNCLEAR_EVENT, position, cause, remedies)
            break
    if endpoint.positive and is_event and not any(is_event.values()):
        cause = f"no cell of {event_column.name!r} has a value of `positive` in [survival]"
        yield event_column.table.problem(UNUSED_EVENT_VALUES, cause, column=event_column.title, remedies=remedies)


def unknown_event_doubts(endpoint: Endpoint, event_column: Column) -> Iterator[Doubt]:
    """Doubts codes for "not known" among the events. Where `positive` is given, they would count as censored."""
    if not endpoint.positive:
        return
    censored = [text for text, is_event in _meanings_of_cells(endpoint, event_column).items() if not is_event]
    codes = sorted(text for text in censored if USUAL_CODE.fullmatch(text) or NOT_KNOWN.fullmatch(text))
    if codes and len(codes) < len(censored):
        suspicion = f'{" and ".join(codes)} may stand for "not known", and would count as no event'
        position = event_column.texts().index(codes[0])
        yield doubt_codes(MISSING_CODE, event_column, position, codes, suspicion)


def _meanings_of_cells(endpoint: Endpoint, event_column: Column) -> dict[str, bool]:
    """For each canonical text whose meaning is clear, whether it says that the event happened."""
    texts = {text for text in event_column.texts() if text}
    if endpoint.positive:
        stated_events = {categories.canonical(value) for value in endpoint.positive}
        return {text: text in stated_events for text in texts}
    is_event = dict.fromkeys(EVENT_WORDS, True) | dict.fromkeys(CENSORED_WORDS, False)
    if coding.one_is_the_event(event_column.table.title_with_group(event_column.index)):
        is_event |= categories.yes_or_no(texts)
    return is_event
