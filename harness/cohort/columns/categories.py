"""Which spellings in a column of categories mean the same."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from harness.cohort.columns.yes_no import CATEGORY_WORDS
from harness.cohort.spreadsheet.rows import normalised_text

Vocabulary = Mapping[str, str]
"""From each spelling to the name of its meaning."""

MALE = "male m man men 男 男性 남 männlich homme masculin masculino maschio mężczyzna erkek м муж мужской"
FEMALE = (
    "female f w woman women 女 女性 여 weiblich femme féminin femenino feminino femmina kobieta kadın ж жен женский"
)
_YES_OR_NO: Vocabulary = dict.fromkeys(CATEGORY_WORDS.yes, "yes") | dict.fromkeys(CATEGORY_WORDS.no, "no")
_SEXES: Vocabulary = dict.fromkeys(MALE.split(), "male") | dict.fromkeys(FEMALE.split(), "female")
_GRADES: Vocabulary = {
    "0": "0",
    "i": "i",
    "1": "i",
    "ii": "ii",
    "2": "ii",
    "iii": "iii",
    "3": "iii",
    "iv": "iv",
    "4": "iv",
}

_SHORT_FORMS = (r"[a-tv-z]", r"[0-2]", r"[-+±()]+")
"""The patterns of one letter, one digit, and signs. These keep their usual meaning only if every text of the column
that fits the same pattern has one. So `1` does not mean "yes" beside a `2`.

`U` is left aside, since it means "unknown".
"""
_WHOLE_NUMBER_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0+")
_MEANINGLESS_MARK = re.compile(
    r"(?<=[^\W\d]{2})[-_](?=[^\W\d]{2})"  # a hyphen or an underscore between two words
    r"|(?<=[^\W\d]{2})\.$"  # a full stop after the last word
    r"|(?<!\d) | (?!\d)"  # a space, unless it stands between two digits
)


def canonical(text: str) -> str:
    """One spelling for a label or category: `1.0`, `1,0` and `1` agree, as do `Yes` and `yes `."""
    text = normalised_text(text)
    whole_number = _WHOLE_NUMBER_WITH_ZEROS.fullmatch(text)
    return whole_number[1] if whole_number else text


def usual_spellings(cells: Iterable[str]) -> dict[str, str]:
    """From each canonical text to its commonest spelling, where they differ by more than `1.0` does from `1`."""
    trimmed_cells = (" ".join(cell.split()) for cell in cells)
    commonest = _commonest_spellings(trimmed_cells, canonical)
    return {
        text: spelling
        for text, spelling in sorted(commonest.items())
        if spelling != text and normalised_text(spelling) == text
    }


def usual_meanings(texts: Collection[str]) -> dict[str, str]:
    """Gives the meaning of each canonical text of a column that is a usual word: `y` and `1` both mean `yes`.

    The column is read as yes or no, as sexes or as grades, whichever explains most of its texts.
    """
    return max((_meanings_in(vocabulary, texts) for vocabulary in (_YES_OR_NO, _SEXES, _GRADES)), key=len)


def yes_or_no(texts: Collection[str]) -> dict[str, bool]:
    """True for each of a column's canonical texts that means yes, and False for each that means no."""
    meanings = usual_meanings(texts)
    return {text: meaning == "yes" for text, meaning in meanings.items() if meaning in ("yes", "no")}


def merge_spellings(texts: Sequence[str]) -> dict[str, str]:
    """From each canonical text to its category. A column that spells each meaning in one way stays as it is."""
    category_of = _commonest_spellings(texts, _without_marks)
    meanings = usual_meanings(category_of)
    spells_a_meaning_twice = len(set(meanings.values())) < len(meanings)
    if spells_a_meaning_twice:
        category_of |= meanings
    return {text: category_of[_without_marks(text)] for text in dict.fromkeys(texts)}


def match_to_trained(texts: Collection[str], trained_categories: Sequence[str]) -> dict[str, str]:
    """From each canonical text to the category that a model met in training, or to itself where there is none."""
    meanings = usual_meanings({_without_marks(text) for text in (*texts, *trained_categories)})
    by_spelling = {}
    by_meaning = {}
    for category in trained_categories:
        spelling = _without_marks(category)
        by_spelling[spelling] = category
        by_meaning[meanings.get(spelling, spelling)] = category

    category_of = {}
    for text in texts:
        spelling = _without_marks(text)
        category_of[text] = by_spelling.get(spelling) or by_meaning.get(meanings.get(spelling, ""), text)
    return category_of | {category: category for category in trained_categories}


def code_beside_word(categories: Collection[str]) -> tuple[str, str] | None:
    """Finds a code and a word that were not merged but may mean the same, or gives None.

    An example is `1` and `female` in a column of `1`, `2`, `male` and `female`.
    """
    digit_codes = sorted({"0", "1", "2"}.intersection(categories))
    for vocabulary in (_YES_OR_NO, _SEXES):
        in_vocabulary = sorted(category for category in categories if category in vocabulary)
        word_by_meaning = {vocabulary[word]: word for word in in_vocabulary if len(word) > 1}
        for code in in_vocabulary:
            if len(code) == 1 and code != "-" and vocabulary[code] in word_by_meaning:
                return code, word_by_meaning[vocabulary[code]]

        words = [category for category in in_vocabulary if category.isalpha()]
        has_words_for_both_meanings = len({vocabulary[word] for word in words}) > 1
        if len(digit_codes) > 1 and has_words_for_both_meanings:
            return digit_codes[0], words[0]
    return None


def _commonest_spellings(texts: Iterable[str], simplify: Callable[[str], str]) -> dict[str, str]:
    """From each simplified text to the commonest of the texts that simplify to it."""
    counts = Counter(texts)
    rarest_first = sorted(counts, key=lambda text: (counts[text], text))
    return {simplify(text): text for text in rarest_first}


def _meanings_in(vocabulary: Vocabulary, texts: Collection[str]) -> dict[str, str]:
    """The meanings that one vocabulary gives to a column's texts, apart from short forms that are not safe."""
    meanings = {text: vocabulary[text] for text in texts if text in vocabulary}
    for short_form in _SHORT_FORMS:
        short_texts = {text for text in texts if re.fullmatch(short_form, text)}
        meanings_of_letters = [meanings.get(text) for text in short_texts if text.isalpha()]
        some_have_no_meaning = not short_texts <= meanings.keys()
        letters_would_merge = len(set(meanings_of_letters)) < len(meanings_of_letters)
        is_lone_dash = short_texts == {"-"}  # Without a plus, it may mean "not known".
        if some_have_no_meaning or letters_would_merge or is_lone_dash:
            meanings = {text: meaning for text, meaning in meanings.items() if text not in short_texts}
    return meanings


def _without_marks(text: str) -> str:
    """Drops the spaces and marks that change no meaning: `≤ 5 cm` is `<=5cm`, and `non-viral` is `nonviral`."""
    text = text.replace("≤", "<=").replace("≥", ">=").replace("–", "-").replace("−", "-")
    return _MEANINGLESS_MARK.sub("", text)
