"""Which spellings in a column of categories mean the same."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from harness.cohort.spreadsheet.rows import normalised_text

YES = "yes y 1 true t present positive pos p + (+) ✓ ✔ √ 有 是 阳性 陽性 あり 예 ja j oui sí si sì sim tak evet да"
NO = "no n 0 false f absent negative neg - (-) ✗ 无 無 否 阴性 陰性 なし 아니오 nein nee non não nao nie hayır нет"
MALE = "male m man men 男 男性 남 männlich homme masculin masculino maschio mężczyzna erkek м муж мужской"
FEMALE = (
    "female f w woman women 女 女性 여 weiblich femme féminin femenino feminino femmina kobieta kadın ж жен женский"
)
GRADES = ("0", "i 1", "ii 2", "iii 3", "iv 4")
VOCABULARIES = [
    {word: meaning.split()[0] for meaning in meanings for word in meaning.split()}
    for meanings in ((YES, NO), (MALE, FEMALE), GRADES)
]
"""Each leads from a spelling to the name of its meaning."""
SHORT_FORMS = (r"[a-tv-z]", r"[0-2]", r"[-+±()]+")
"""A letter, digit or sign has its usual meaning only where all of its sort have one: not `1` beside `2`.

`U` is left aside, since it stands for "unknown".
"""


def canonical(text: str) -> str:
    """One spelling for a label or category: `1.0`, `1,0` and `1` agree, as do `Yes` and `yes `."""
    text = normalised_text(text)
    whole = re.fullmatch(r"(-?\d+)[.,]0+", text)
    return whole[1] if whole else text


def usual_spellings(cells: Iterable[str]) -> dict[str, str]:
    """From each canonical form to its commonest spelling, where they differ by more than `1.0` from `1`."""
    usual = _commonest((" ".join(cell.split()) for cell in cells), canonical)
    return {key: text for key, text in sorted(usual.items()) if key != text and key == normalised_text(text)}


def meanings(texts: Collection[str]) -> dict[str, str]:
    """For the canonical texts of one column that are usual words, such as `y` and `1`, what they mean."""
    return max((_meanings_in(vocabulary, texts) for vocabulary in VOCABULARIES), key=len)


def merged(texts: Sequence[str]) -> dict[str, str]:
    """From each canonical text to its category. A column that spells each meaning in one way stays as it is."""
    commonest = _commonest(texts, _bare)
    words = meanings(commonest)
    names = commonest | (words if len(set(words.values())) < len(words) else {})
    return {text: names[_bare(text)] for text in dict.fromkeys(texts)}


def as_known(texts: Collection[str], known: Sequence[str]) -> dict[str, str]:
    """From each canonical text to the category that a model met in training, or to itself where there is none."""
    words = meanings({_bare(text) for text in (*texts, *known)})
    by_meaning = {words.get(_bare(name), _bare(name)): name for name in known}
    by_spelling = {_bare(name): name for name in known}
    found = {text: by_spelling.get(_bare(text)) or by_meaning.get(words.get(_bare(text), ""), text) for text in texts}
    return found | {name: name for name in known}


def maybe_alike(names: Collection[str]) -> tuple[str, str] | None:
    """A code and a word that could not be merged and may still mean the same, as in `1`, `2`, `male` and `female`."""
    for vocabulary in VOCABULARIES[:2]:
        words = {vocabulary[name]: name for name in sorted(names) if name in vocabulary and len(name) > 1}
        for name in sorted(names):
            if len(name) == 1 and name != "-" and vocabulary.get(name) in words:
                return name, words[vocabulary[name]]
        spelled = sorted(name for name in names if name in vocabulary and name.isalpha())
        codes = sorted({"0", "1", "2"}.intersection(names))
        if len(codes) > 1 and len({vocabulary[name] for name in spelled}) > 1:
            return codes[0], spelled[0]
    return None


def _commonest(texts: Iterable[str], form: Callable[[str], str]) -> dict[str, str]:
    times = Counter(texts)
    return {form(text): text for text in sorted(times, key=lambda text: (times[text], text))}


def _meanings_in(vocabulary: dict[str, str], texts: Collection[str]) -> dict[str, str]:
    found = {text: vocabulary[text] for text in texts if text in vocabulary}
    for form in SHORT_FORMS:
        short = {text for text in texts if re.fullmatch(form, text)}
        # Two letters are two meanings. Without a plus, a dash may stand for "not known".
        letters = [found.get(text) for text in short if text.isalpha()]
        if not short <= found.keys() or len(set(letters)) < len(letters) or short == {"-"}:
            found = {text: meaning for text, meaning in found.items() if text not in short}
    return found


def _bare(text: str) -> str:
    """Without the spaces and marks that change no meaning: `≤ 5 cm` is `<=5cm`, and `non-viral` is `nonviral`."""
    text = text.replace("≤", "<=").replace("≥", ">=").replace("–", "-").replace("−", "-")
    return re.sub(r"(?<=[^\W\d]{2})(?:[-_](?=[^\W\d]{2})|\.$)|(?<!\d) | (?!\d)", "", text)
