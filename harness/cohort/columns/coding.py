"""Whether a column's title lets `1` and `yes` be read as "it happened".

A title never turns a column round. Where it is negated, as `Event-free` is, or states a coding that is not plainly
the usual one, as `Status (1=alive)` does, the user is asked for `positive`.
"""

import re
import unicodedata

from harness.cohort.columns.titles import words

_NEGATION = (
    r"\b(no|not|non\w*|without|w o|never|absent|absence|negative|false|m0|lack|excluded|ruled out)\b"
    r"|\b(did|has|is)n t\b|(\b|mvi)neg\b|free(dom)?\b"
    r"|\b(no|un)(recur|relaps|progress|event|death|mvi|inva)|[无無未否非不没沒阴陰]"
    r"|\b(kein\w*|ohne|nein|sans|sin|sem|senza|libre|без|нет)\b|frei|なし|없음"
)
_NOTHING_HAPPENED = (
    r"alive|\bliv(e|es|ing)\b|surviv|cens|zensiert|\bcnsr\b|remission|response|withdraw"
    r"|\b(ned|lost|cured?|well|healthy|stable|ongoing|control(led)?)\b"
    r"|生存|存活|尚存|健在|在世|活着|删失|刪失|截尾|失访|失訪|缓解|治愈"
    r"|lebend|\b(lebt|viv[oa]|vivante?|жив\w*)\b|打ち切り|생존"
)
_UNHAPPENED = f"{_NEGATION}|{_NOTHING_HAPPENED}"
_EVENT = r"event|death|dead|\bdied?\b|deceased|recur|relaps|progress|metasta|fail|事件|死|复发|復發|进展|進展|转移"
_YES = r"\b(yes|y|true|present|positive|pos|occurred|observed|mvi|m[12]|invasion|invaded)\b|[有是阳陽]|发生"

_OPPOSITES = {
    "yes": "no",
    "y": "n",
    "true": "false",
    "present": "absent",
    "presence": "absence",
    "pos": "neg",
    "(mvi )?positive": "(mvi )?negative",
    "with": "without",
    "m1": "m0",
}
_QUESTION = "|".join(
    [
        *(rf"\b({yes} (or |vs )?{no}|{no} (or |vs )?{yes})\b" for yes, no in _OPPOSITES.items()),
        r"\bmvi (or |vs )?non mvi\b|\bor not\b|是 ?否|否 是|有 ?[无無]|[无無] 有|与否|阳性? ?阴性?|阴性? ?阳性?",
    ]
)
"""Such words offer both answers, and negate nothing: `Recurrence (yes/no)`."""
_STATUS = r"(status|状态|状况|情况|结局)$"
_ENDPOINT_NAME = r"(\w+ free )?survival\b|(无(瘤|病|复发|进展|事件))?生存"
_ALTERNATIVES = r"/|\bor\b|\bvs\b|或"
_CODE = re.compile(
    r"(?<![\d.])(?<!\b[a-z])([012])(?!\d|\.\d|[- _]?(?:y\b|yr|year|mo\b|month|day|st\b|nd\b|年|个月|天))"
    r"|(\b(yes|no|y|n|true|false)|[是否])(?= ?= ?[^\d ])"
)
_MEANS = ("=", ":", "为", "表示")
_ONE = {"1", "yes", "y", "true", "是"}
_ZERO = {"0", "no", "n", "false", "否"}


def one_is_the_event(title: str) -> bool:
    """For the `event` of a survival endpoint."""
    if _turns_the_coding_round(title, _UNHAPPENED):
        return False
    subject, one, zero = _stated_coding(title)
    if _has(one, _EVENT) or (not one and _has(zero, _NOTHING_HAPPENED)):
        return True
    is_confirmed = _has(one, _YES) if one else _has(zero, _UNHAPPENED)
    if (one or zero) and not is_confirmed:
        return False
    # In `Recurrence-free survival event`, the first words only name the endpoint. In `Survival/death` they do not.
    rest = re.sub(_ENDPOINT_NAME, " ", _plain_words(subject))
    if _has(rest, _EVENT) and not re.search(_ALTERNATIVES, subject):
        subject = rest
    return not _has(subject, _UNHAPPENED)


def one_is_positive(title: str) -> bool:
    """For the label. Its title may name any outcome, as in `Grade (1=high)`, so only a negation counts."""
    subject, _, _ = _stated_coding(title)
    return not (_turns_the_coding_round(title, _NEGATION) or _has(subject, _NEGATION))


def _turns_the_coding_round(title: str, denial: str) -> bool:
    """Whether it says that 1 is a denial, or that 0 is the event."""
    denial = f"{denial}|^n$"
    _, one, zero = _stated_coding(title)
    if _has(one, denial) or (_has(zero, f"{_EVENT}|{_YES}") and not _has(zero, denial)):
        return True
    return any(_has(one, denial) and not _has(zero, denial) for one, zero in _listed_meanings(title))


def _listed_meanings(title: str) -> list[tuple[str, str]]:
    """What 1 and 0 may mean where codes and words are two lists, as in `Recurrence yes/no (0/1)`."""
    text = _normalised(title)
    pairs = re.findall(r"([^\W\d_]+) */ *([^\W\d_]+)", text)
    if re.search(r"1 ?/ ?0", text):
        return pairs
    return [(second, first) for first, second in pairs] if re.search(r"0 ?/ ?1", text) else []


def _normalised(title: str) -> str:
    """In lower case, and with words for the signs in `MVI(-)` and `+ve`."""
    text = unicodedata.normalize("NFKC", title)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=MVI)(?=[a-z]{3})", " ", text).casefold().replace("−", "-")
    text = re.sub(r"(?:(?<=mvi)|(?<=[(=:/])) ?-(?:ve)?(?!\w)", " negative ", text)
    return re.sub(r"(?:(?<=mvi)|(?<=[(=:/])) ?\+(?:ve)?", " positive ", text)


def _stated_coding(title: str) -> tuple[str, str, str]:
    """What the title is about, and what it says that 1 and 0 mean. A part that it lacks is empty."""
    text = _normalised(title)
    found = list(_CODE.finditer(text))
    if not found or (len(found) == 1 and _is_numbering(text, found[0])):
        return text, "", ""

    starts = [match.start() for match in found]
    ends = [match.end() for match in found]
    before = [text[start:end] for start, end in zip([0, *ends], starts, strict=False)]
    after = [text[start:end] for start, end in zip(ends, [*starts[1:], len(text)], strict=True)]
    if _has_codes_first(before, after):  # `Status (1=dead, 0=alive)`
        last_meaning, _, ending = after[-1].lstrip(")] ").replace("]", ")").partition(")")
        subject = f"{before[0]} {ending}"
        meanings = [*after[:-1], last_meaning]
    elif _has_meanings_first(before, after):  # `Status (dead=1, alive=0)`, or `Dead (1) or alive (0)`
        *opening, first_meaning = re.split(r"[(\[:;,](?=.*\w)", before[0])
        subject = " ".join([*opening, after[-1]])
        meanings = [first_meaning, *before[1:]]
    else:  # `Death (0/1)` only lists its codes.
        return text, "", ""

    stated = list(zip((match[0] for match in found), meanings, strict=True))
    one = " ".join(meaning for code, meaning in stated if code in _ONE)
    zero = " ".join(meaning for code, meaning in stated if code in _ZERO)
    return subject, one, zero


def _has_codes_first(before: list[str], after: list[str]) -> bool:
    """Given the text before and after each code. Without signs, `alive 1 dead 0 status` could be read either way."""
    if not all(map(words, after)):
        return False
    if all(part.lstrip().startswith(_MEANS) for part in after):
        return True
    has_signs_before = all(part.rstrip().endswith(_MEANS) for part in before)
    may_be_a_meaning = _has(before[0], _UNHAPPENED) and not _has(before[0], _STATUS)
    return not has_signs_before and not may_be_a_meaning


def _has_meanings_first(before: list[str], after: list[str]) -> bool:
    has_signs = all(part.rstrip().endswith(_MEANS) for part in before)
    return all(map(words, before)) and (has_signs or not words(after[-1]))


def _is_numbering(text: str, code: re.Match[str]) -> bool:
    """As in `event_1`, where a table has several."""
    return not words(text[code.end() :]) and not text[: code.start()].rstrip().endswith(_MEANS)


def _plain_words(text: str) -> str:
    return re.sub(_QUESTION, " ", words(text))


def _has(text: str, pattern: str) -> bool:
    return bool(re.search(pattern, _plain_words(text)))
