"""The words that people write for "yes" and "no", in sets that grow from the surest to the widest.

All are canonical texts: in lower case, and `1` for `1.0`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class YesNoWords:
    """The words for "yes", and those for "no"."""

    yes: frozenset[str] = frozenset()
    no: frozenset[str] = frozenset()

    def extended(self, *, yes: str, no: str) -> "YesNoWords":
        """These words and some more, which are separated by spaces."""
        return YesNoWords(self.yes.union(yes.split()), self.no.union(no.split()))

    @property
    def both(self) -> frozenset[str]:
        return self.yes | self.no


PLAIN_WORDS = YesNoWords().extended(yes="1 yes true", no="0 no false")
"""What a label may be without being listed in the benchmark file."""

ANSWER_WORDS = PLAIN_WORDS.extended(yes="y 是", no="n 否")
"""The codes that a title may explain, as in `Status (yes=alive)`."""

FINDING_WORDS = ANSWER_WORDS.extended(yes="present positive pos + 有 阳性", no="absent negative neg - 无 阴性")
"""The usual ways to record whether something was found."""

MVI_WORDS = FINDING_WORDS.extended(yes="m1 m2 micro mvi+", no="m0 none mvi-")
"""The labels that a draft of a benchmark file sorts into classes, for its user to check."""

CATEGORY_WORDS = FINDING_WORDS.extended(
    yes="t p (+) ✓ ✔ √ 陽性 あり 예 ja j oui sí si sì sim tak evet да",
    no="f (-) ✗ 無 陰性 なし 아니오 nein nee non não nao nie hayır нет",
)
"""The spellings that mean the same in a column of categories."""
