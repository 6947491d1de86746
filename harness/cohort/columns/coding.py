"""Whether a column's title lets `1` and `yes` be read as "it happened".

A title never swaps the meanings of 1 and 0. Where it is negated, as `Event-free` is, or states a coding that is not
plainly the usual one, as `Status (1=alive)` does, the user is asked to list the values under `positive`.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.cohort.columns.titles import words
from harness.cohort.columns.yes_no import ANSWER_WORDS, FINDING_WORDS


def _any_english_word(choices: Iterable[str]) -> str:
    """A pattern for any of those choices that are English words, and not digits, signs or Chinese."""
    return "|".join(sorted(word for word in choices if word.isascii() and word.isalpha()))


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
"""Words that say without a negation that there was no event."""
_NO_EVENT = f"{_NEGATION}|{_NOTHING_HAPPENED}"
_EVENT = r"event|death|dead|\bdied?\b|deceased|recur|relaps|progress|metasta|fail|事件|死|复发|復發|进展|進展|转移"
_YES = rf"\b({_any_english_word(FINDING_WORDS.yes)}|occurred|observed|mvi|m[12]|invasion|invaded)\b|[有是阳陽]|发生"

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
_BOTH_ANSWERS = "|".join(
    [
        *(rf"\b({yes} (or |vs )?{no}|{no} (or |vs )?{yes})\b" for yes, no in _OPPOSITES.items()),
        r"\bmvi (or |vs )?non mvi\b|\bor not\b|是 ?否|否 是|有 ?[无無]|[无無] 有|与否|阳性? ?阴性?|阴性? ?阳性?",
    ]
)
"""Such words offer both answers, and negate nothing: `Recurrence (yes/no)`."""
_STATUS = r"(status|状态|状况|情况|结局)$"
"""The end of a title such as `Survival status`."""
_ENDPOINT_NAME = r"(\w+ free )?survival\b|(无(瘤|病|复发|进展|事件))?生存"
"""The name of a survival endpoint, such as `recurrence-free survival`."""
_ALTERNATIVES = r"/|\bor\b|\bvs\b|或"
_CODE = re.compile(
    r"(?<![\d.])(?<!\b[a-z])([012])(?!\d|\.\d|[- _]?(?:y\b|yr|year|mo\b|month|day|st\b|nd\b|年|个月|天))"
    rf"|(\b({_any_english_word(ANSWER_WORDS.both)})|[是否])(?= ?= ?[^\d ])"
)
"""A code that a title may explain: 0, 1 or 2 (but not as in `M1`, `1.5` or `1-year`), or a word before `=`."""
_MEANING_SIGNS = ("=", ":", "为", "表示")
"""The signs between a code and its meaning."""


class _StatedCoding(NamedTuple):
    """What a title says: for `Status (1=dead, 0=alive)`, the subject is "status". A part that it lacks is empty."""

    subject: str
    one_means: str = ""
    zero_means: str = ""


def one_is_the_event(title: str) -> bool:
    """Whether 1 and yes surely mean that the event happened, under this title of a survival endpoint's `event`."""
    if _reverses_the_coding(title, denial=_NO_EVENT):
        return False
    subject, one_means, zero_means = _stated_coding(title)
    if _mentions(one_means, _EVENT) or (not one_means and _mentions(zero_means, _NOTHING_HAPPENED)):
        return True
    is_usual_coding = _mentions(one_means, _YES) if one_means else _mentions(zero_means, _NO_EVENT)
    if (one_means or zero_means) and not is_usual_coding:
        return False
    # In `Recurrence-free survival event`, the first words only name the endpoint. In `Survival/death` they do not.
    without_endpoint_name = re.sub(_ENDPOINT_NAME, " ", _words_without_both_answers(subject))
    if _mentions(without_endpoint_name, _EVENT) and not re.search(_ALTERNATIVES, subject):
        subject = without_endpoint_name
    return not _mentions(subject, _NO_EVENT)


def one_is_positive(title: str) -> bool:
    """Whether 1 and yes surely mean a positive patient, under this title of the label.

    The title may name any outcome, as in `Grade (1=high)`, so only a negation speaks against it.
    """
    if _reverses_the_coding(title, denial=_NEGATION):
        return False
    return not _mentions(_stated_coding(title).subject, _NEGATION)


def _reverses_the_coding(title: str, denial: str) -> bool:
    """Whether the title says that 1 is a denial, or that 0 is the event. `denial` is the pattern of a denial."""
    denial = f"{denial}|^n$"
    stated = _stated_coding(title)
    if _mentions(stated.one_means, denial):
        return True
    if _mentions(stated.zero_means, f"{_EVENT}|{_YES}") and not _mentions(stated.zero_means, denial):
        return True
    return any(
        _mentions(one_means, denial) and not _mentions(zero_means, denial)
        for one_means, zero_means in _listed_meanings(title)
    )


def _listed_meanings(title: str) -> list[tuple[str, str]]:
    """What 1 and 0 may mean where codes and words are two lists, as in `Recurrence yes/no (0/1)`."""
    text = _with_words_for_signs(title)
    word_pairs = re.findall(r"([^\W\d_]+) */ *([^\W\d_]+)", text)
    if re.search(r"1 ?/ ?0", text):
        return word_pairs
    if re.search(r"0 ?/ ?1", text):
        return [(second, first) for first, second in word_pairs]
    return []


def _with_words_for_signs(title: str) -> str:
    """The title in lower case, and with words for the signs in `MVI(-)` and `+ve`."""
    text = unicodedata.normalize("NFKC", title)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=MVI)(?=[a-z]{3})", " ", text)  # `EventFree` and `MVIneg` are two words.
    text = text.casefold().replace("−", "-")
    text = re.sub(r"(?:(?<=mvi)|(?<=[(=:/])) ?-(?:ve)?(?!\w)", " negative ", text)
    return re.sub(r"(?:(?<=mvi)|(?<=[(=:/])) ?\+(?:ve)?", " positive ", text)


def _stated_coding(title: str) -> _StatedCoding:
    """Splits a title into what it is about, and what it says that 1 and 0 mean."""
    text = _with_words_for_signs(title)
    codes = list(_CODE.finditer(text))
    if not codes or (len(codes) == 1 and _is_numbering(text, codes[0])):
        return _StatedCoding(subject=text)

    pieces = _texts_around(text, codes)
    before_codes = pieces[:-1]
    after_codes = pieces[1:]
    if _has_codes_first(before_codes, after_codes):  # `Status (1=dead, 0=alive)`
        last_meaning, _, ending = after_codes[-1].lstrip(")] ").replace("]", ")").partition(")")
        subject = f"{before_codes[0]} {ending}"
        meanings = [*after_codes[:-1], last_meaning]
    elif _has_meanings_first(before_codes, after_codes):  # `Status (dead=1, alive=0)`, or `Dead (1) or alive (0)`
        *opening, first_meaning = re.split(r"[(\[:;,](?=.*\w)", before_codes[0])
        subject = " ".join([*opening, after_codes[-1]])
        meanings = [first_meaning, *before_codes[1:]]
    else:  # `Death (0/1)` only lists its codes.
        return _StatedCoding(subject=text)

    explained = [(code.group(), meaning) for code, meaning in zip(codes, meanings, strict=True)]
    return _StatedCoding(
        subject,
        one_means=" ".join(meaning for code, meaning in explained if code in ANSWER_WORDS.yes),
        zero_means=" ".join(meaning for code, meaning in explained if code in ANSWER_WORDS.no),
    )


def _texts_around(text: str, codes: Sequence[re.Match[str]]) -> list[str]:
    """The text before the first code, between each two codes, and after the last."""
    pieces = []
    start = 0
    for code in codes:
        pieces.append(text[start : code.start()])
        start = code.end()
    return [*pieces, text[start:]]


def _has_codes_first(before_codes: Sequence[str], after_codes: Sequence[str]) -> bool:
    """Whether each code stands before its meaning, judged by the text before and after each code."""
    if not all(map(words, after_codes)):
        return False
    if all(piece.lstrip().startswith(_MEANING_SIGNS) for piece in after_codes):
        return True
    # Without signs, `alive 1 dead 0 status` could be read either way.
    opens_with_a_meaning = _mentions(before_codes[0], _NO_EVENT) and not _mentions(before_codes[0], _STATUS)
    return not all(map(_ends_with_sign, before_codes)) and not opens_with_a_meaning


def _has_meanings_first(before_codes: Sequence[str], after_codes: Sequence[str]) -> bool:
    """Whether each code stands after its meaning, judged by the text before and after each code."""
    if not all(map(words, before_codes)):
        return False
    ends_with_a_code = not words(after_codes[-1])
    return ends_with_a_code or all(map(_ends_with_sign, before_codes))


def _is_numbering(text: str, code: re.Match[str]) -> bool:
    """Whether the digit only numbers the column, as in `event_1`, where a table has several."""
    is_at_the_end = not words(text[code.end() :])
    return is_at_the_end and not _ends_with_sign(text[: code.start()])


def _ends_with_sign(text: str) -> bool:
    return text.rstrip().endswith(_MEANING_SIGNS)


def _words_without_both_answers(text: str) -> str:
    """The text's words, without those that offer both answers, such as `yes/no`."""
    return re.sub(_BOTH_ANSWERS, " ", words(text))


def _mentions(text: str, pattern: str) -> bool:
    """Whether the pattern is found in the text's words. The `no` of `yes/no` does not count."""
    return bool(re.search(pattern, _words_without_both_answers(text)))
