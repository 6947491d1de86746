"""The names of a leaderboard's rows and of a run's splits. They are stored as text, and parsed only here."""

from dataclasses import dataclass
from typing import Literal, Self

_SCORE_PREFIX = "score:"
_FOLD_PREFIX = "fold-"


@dataclass(frozen=True)
class RowName:
    """A row's name, such as `zot_svc`, `dual_stream_mil:no_attention+epochs=5` or `score:radiologist`."""

    base: str
    """The entry's name or, for a score, the score's name."""
    suffix: str = ""
    """An entry's variants, clinical set and settings, joined by `+`."""
    is_score: bool = False
    """Whether the row is a score that is not fitted, such as a reader's rating."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.startswith(_SCORE_PREFIX):
            return cls.of_score(text.removeprefix(_SCORE_PREFIX))
        entry, _, suffix = text.partition(":")
        return cls(entry, suffix)

    @classmethod
    def of_score(cls, score: str) -> Self:
        return cls(score, is_score=True)

    @property
    def family(self) -> str:
        """The entry of which this row is a variant or a setting. Each score is a family of its own."""
        return str(self) if self.is_score else self.base

    def __str__(self) -> str:
        if self.is_score:
            return f"{_SCORE_PREFIX}{self.base}"
        if self.suffix:
            return f"{self.base}:{self.suffix}"
        return self.base


LESION_COUNT_ROW = RowName.of_score("number_of_lesions")
"""The row that is added wherever patients differ in their number of lesions."""


@dataclass(frozen=True)
class SplitName:
    """Which patients a split holds out: one fold (`fold-0`), the external sites (`external`) or none (`all`)."""

    role: Literal["fold", "external", "all"]
    fold: int = 0
    """Counted from 0. A split that is no fold counts as fold 0."""

    @classmethod
    def parse(cls, text: str) -> "SplitName":
        for split in (EXTERNAL_SPLIT, ALL_PATIENTS_SPLIT):
            if text == split.role:
                return split
        return cls("fold", int(text.removeprefix(_FOLD_PREFIX)))

    def __str__(self) -> str:
        if self.role == "fold":
            return f"{_FOLD_PREFIX}{self.fold}"
        return self.role


EXTERNAL_SPLIT = SplitName("external")
ALL_PATIENTS_SPLIT = SplitName("all")
