"""Each row's follow-up, which only the report uses."""

import math
import re
from collections.abc import Iterator, Sequence

from harness.cohort.benchmark import Endpoint, as_toml
from harness.cohort.columns import categories, coding
from harness.cohort.columns.column import Column
from harness.cohort.columns.missing_codes import MISSING_CODE, USUAL_CODE
from harness.cohort.model import FollowUp
from harness.doubts import Doubt

HAPPENED = dict.fromkeys(("dead", "died", "deceased", "death", "recurred", "recurrence", "relapse", "event"), True)
HAPPENED |= dict.fromkeys(("alive", "living", "censored", "no recurrence", "disease free", "disease-free"), False)
HAPPENED |= {"死亡": True, "复发": True, "存活": False, "生存": False, "未复发": False, "无复发": False}
NOT_KNOWN = r"\[?(unknown|unk|missing|not (available|known|reported)|\?+|不详|未知)\]?"


def follow_ups(
    endpoint: Endpoint, times: Sequence[float], time: Column, event: Column, problems: list[str]
) -> list[FollowUp | None]:
    """None for a row that lacks the time or the event. What is wrong is added to `problems`."""
    problems += [
        f"{time.where(i)}: a time cannot be negative; correct it, or list it under `missing`"
        for i, value in enumerate(times)
        if value < 0
    ]
    texts = event.texts()
    used, stated = set(filter(None, texts)), set(map(categories.canonical, endpoint.positive))
    words = {text: word == "yes" for text, word in categories.meanings(used).items() if word in ("yes", "no")}
    words = words if coding.one_is_the_event(event.whole_title) else {}
    happened = {text: text in stated for text in used} if stated else HAPPENED | words
    if unknown := [i for i, text in enumerate(texts) if text and text not in happened]:
        problems.append(
            f"{event.where(unknown[0])}: it is not clear whether {texts[unknown[0]]!r} is an event; "
            "list the values that mean an event under `positive` in [survival]"
        )
    if used and stated and not stated & used:
        problems.append(f"{event.table.path}: no cell of {event.name!r} has a value of `positive` in [survival]")
    pairs = zip(times, texts, strict=True)
    return [
        FollowUp(value, happened[text]) if text in happened and math.isfinite(value) else None for value, text in pairs
    ]


def unknown_event_doubts(endpoint: Endpoint, event: Column) -> Iterator[Doubt]:
    """Beside `positive`, every other value counts as censored, and so would a code for "not known"."""
    if not endpoint.positive:
        return
    texts = event.texts()
    censored = set(filter(None, texts)).difference(map(categories.canonical, endpoint.positive))
    codes = sorted(text for text in censored if USUAL_CODE.fullmatch(text) or re.fullmatch(NOT_KNOWN, text))
    if codes and len(codes) < len(censored):
        cause = (
            f'{" and ".join(codes)} may stand for "not known", and would count as no event; if so, '
            f"write `missing = {{ {as_toml(event.name)} = {as_toml(codes)} }}`"
        )
        yield event.doubt(MISSING_CODE, texts.index(codes[0]), cause)
