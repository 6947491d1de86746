"""What may leave the private files, for the leaderboard, a report, a bundle or the cache's counts.

The rule: a value may leave if `LEAST_PATIENTS` patients share it. A measurement may also leave as a summary, such as a
median, but an identifier may not. An entry's error message can quote anything, so it never leaves.
"""

import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.files import ROOT, digest

LEAST_PATIENTS = 5
"""A text that so many patients share points to none of them."""
WITHHELD = "(withheld)"
FEW_VALUES = 6
"""A column with no more than these holds codes."""
LETTERS_OF_A_WORD = 3
"""A shorter value, such as `iv`, is in many words by chance. It counts only where it is named as a value."""
LETTERS_OF_A_RARE_WORD = 6
"""A value of this length is not in another word by chance."""
DIGITS_OF_A_MEASUREMENT = 3
"""A number with fewer, such as 0.5 or 12, equals some patient's value by chance."""
DIGITS_OF_A_SERIAL_NUMBER = 5
LONG_NUMBER = 10 ** (DIGITS_OF_A_SERIAL_NUMBER - 1)
"""A column of smaller numbers is not taken for an identifier by its values alone."""
MOST_OF_A_COLUMN = 0.7
"""Of serial numbers, nine in ten do not end in 0. A small cohort may have fewer."""

PATH = re.compile(r"""(?<![\w:/.])(?:~|\.{1,2}|[A-Za-z]:)?[/\\]+[^\s"'/\\][^"',;]*""")
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[+-]?\d+)?")
SEPARATORS = r"[\W_]*"
WORD = re.compile(rf"[^\W\d_]{{{LETTERS_OF_A_WORD},}}")
RAISED = re.compile(r"([A-Za-z_]\w*):(?: |$)")
"""How the reason for a failure begins if it quotes an exception, as in `ValueError: ...`."""
OUT_OF_MEMORY = "out of memory; try fewer --jobs or --budget quick"

Cell = float | str | None
PatientCells = Collection[tuple[str, Cell]]
"""A column's pairs of a patient and a value."""
Span = tuple[int, int]


def shared_texts(texts: Iterable[object]) -> list[str]:
    """Of one value for each patient, the texts that enough of them share, the most frequent first."""
    counts = Counter(text for text in texts if isinstance(text, str))
    return [text for text in sorted(counts, key=lambda text: (-counts[text], text)) if counts[text] >= LEAST_PATIENTS]


def look_serial(numbers: Collection[float]) -> bool:
    """Whether a column's distinct numbers look like hospital numbers or dates, whatever its title."""
    if not numbers or not all(number.is_integer() for number in numbers):
        return False
    # Counts of cells are as long but rounded, and viral loads span many orders of magnitude.
    least = max(max(numbers) / 100, LONG_NUMBER)
    long_and_exact = [number for number in numbers if number >= least and number % 10 > 0]
    return len(long_and_exact) > MOST_OF_A_COLUMN * len(numbers)


def pseudonym(patient: str) -> str:
    """Stands for an id where a patient must be known again, but need not be named."""
    return digest("a patient of mvi-zoo", patient)


def as_quotation(said: str) -> str:
    """What a job says of its own failure, in the form that `public_reason` knows, whatever it has written."""
    return said if RAISED.match(said) else f"Error: {said}"


def public_reason(reason: str) -> str:
    """Why a job failed. Of an exception, only the type is kept."""
    if not (raised := RAISED.match(reason)):
        return reason
    return OUT_OF_MEMORY if raised[1] == "MemoryError" else raised[1]


class PrivateValues:
    """A cohort's values that too few patients share, and the means to find them in an entry's own words.

    A value is found in any letter case, after any prefix, and with any signs between its letters. So is one word of
    it, such as a surname, if it is from an identifier or follows its column's title.

    >>> causes = [(str(patient), "HBV") for patient in range(5)] + [("5", "Wilson disease")]
    >>> private = PrivateValues({"cause": causes})
    >>> private.hidden("clinical/WILSON_DISEASE"), private.hidden("clinical/HBV")
    ('clinical/(withheld)', 'clinical/HBV')
    """

    def __init__(
        self,
        columns: Mapping[str, PatientCells],
        identifiers: Collection[str] = (),
        ids: Iterable[str] = (),
        titles: Iterable[str] = (),
        images: Iterable[str] = (),
    ) -> None:
        """`identifiers` are titles. The `titles` of further inputs and the names of the `images` are no secret."""
        self._titles = {*columns, *titles}
        self._identifiers = [_letters(title) for title in identifiers]
        self._rare_by_title: dict[str, set[str]] = {}
        self._rare_texts = {_letters(patient) for patient in ids if not patient.isdecimal()}
        self._shared_texts = {_letters(name) for name in (*columns, *images)}
        self._measurements: set[float] = set()
        self._serial_numbers: set[float] = set()
        for title, cells in columns.items():
            self._add_column(title, cells, is_identifier=title in identifiers)
            rare_words = _rare_words(cells)
            self._rare_by_title[_letters(title)] |= rare_words
            if title in identifiers:
                self._rare_texts |= rare_words

    def _add_column(self, title: str, cells: PatientCells, *, is_identifier: bool) -> None:
        filled = {(patient, value) for patient, value in cells if value is not None and value == value}
        rare_values = self._rare_by_title.setdefault(_letters(title), set())
        for value, patients in Counter(value for _, value in filled).items():
            letters = _letters(value if isinstance(value, str) else f"{value:.15g}")
            if patients >= LEAST_PATIENTS:
                if isinstance(value, str):
                    self._shared_texts.add(letters)
                continue
            rare_values.add(letters)
            if isinstance(value, str):
                self._rare_texts.add(letters)
            elif is_identifier and abs(value) >= 10 ** (DIGITS_OF_A_MEASUREMENT - 1):
                self._serial_numbers.add(abs(value))
            # A whole number, such as 107, is as often the number of features as one patient's platelets.
            elif value % 1 and _digits(value) >= DIGITS_OF_A_MEASUREMENT:
                self._measurements.add(abs(value))

    def is_serial_number(self, number: float) -> bool:
        return abs(number) in self._serial_numbers

    def is_one_patients(self, number: float) -> bool:
        return self.is_serial_number(number) or abs(number) in self._measurements

    def names_an_identifier(self, name: str) -> bool:
        """Whether an entry's name for an input, such as `clinical/MRN`, holds the title of an identifier."""
        if name in self._titles:
            return _letters(name) in self._identifiers
        return any(_places(title, _folded(name), whole_word=True) for title in self._identifiers)

    def hidden(self, text: str, replacement: str = WITHHELD) -> str:
        """A text with nothing to hide is returned as it is, and any other in lower case."""
        if text in self._titles:
            return text
        prefix, slash, last_part = text.rpartition("/")
        if slash and last_part in self._titles:
            return f"{self.hidden(prefix, replacement)}/{last_part}"
        folded = _folded(text)
        public = self._places_of(self._shared_texts, folded)
        anywhere = [*self._places_of(self._rare_texts, folded), *self._quoted(folded), *self._numbers_in(folded)]
        spans = [span for span in anywhere if not _lies_in(span, public)]
        # `wilson=yes` is private although many patients have a yes in another column.
        for span in self._after_titles(folded):
            if not _lies_in(span, [longer for longer in public if longer != span]):
                spans.append(span)
        return _replaced(folded, spans, replacement) if spans else text

    def hidden_remark(self, text: str, patients: int) -> str:
        """For what an entry said of so many patients. In a remark about a few, any number may be theirs."""
        text = self.hidden(text)
        return text if patients >= LEAST_PATIENTS else NUMBER.sub(WITHHELD, text)

    def _places_of(self, values: Collection[str], folded: str) -> list[Span]:
        letters = _letters(folded)
        spans = []
        for value in values:
            if value in letters and (len(value) >= LETTERS_OF_A_WORD or not value.isascii()):
                spans += _places(value, folded, whole_word=len(value) < LETTERS_OF_A_RARE_WORD)
        return spans

    def _quoted(self, folded: str) -> Iterator[Span]:
        """Short values in quotes or after an equals sign."""
        for word in re.finditer(r"""(?<=['"=])[^\W_]+""", folded):
            if word[0] in self._rare_texts and word[0] not in self._shared_texts:
                yield word.span()

    def _numbers_in(self, folded: str) -> Iterator[Span]:
        for number in NUMBER.finditer(folded):
            value = float(number[0])
            if self.is_one_patients(value) or _digits(value) >= DIGITS_OF_A_SERIAL_NUMBER:
                yield number.span()

    def _after_titles(self, folded: str) -> Iterator[Span]:
        letters = _letters(folded)
        for title, values in self._rare_by_title.items():
            if title not in letters:
                continue
            for value in values:
                if value and title + value in letters:
                    pattern = rf"(?<![a-z]){_spread(title)}{SEPARATORS}({_spread(value)})(?![a-z0-9])"
                    yield from (found.span(1) for found in re.finditer(pattern, folded))


def _rare_words(cells: PatientCells) -> set[str]:
    texts = [(patient, value) for patient, value in cells if isinstance(value, str)]
    uses = {(patient, word) for patient, text in texts for word in WORD.findall(_folded(text))}
    words = [word for _, word in uses]
    return set(words).difference(shared_texts(words))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _letters(text: str) -> str:
    """`Wilson's disease` and `WILSONS_DISEASE` both become `wilsonsdisease`."""
    return re.sub(SEPARATORS, "", _folded(text))


def _spread(letters: str) -> str:
    return SEPARATORS.join(map(re.escape, letters))


def _places(letters: str, folded: str, *, whole_word: bool) -> list[Span]:
    pattern = _spread(letters)
    if whole_word and letters.isascii():
        pattern = rf"(?<![a-z0-9]){pattern}(?![a-z0-9])"
    return [found.span() for found in re.finditer(pattern, folded)]


def _digits(number: float) -> int:
    """Those that are significant: 20.5 has three, and 1000 has one."""
    return len(f"{abs(number):.14e}".partition("e")[0].replace(".", "").rstrip("0"))


def _lies_in(span: Span, others: Sequence[Span]) -> bool:
    return any(start <= span[0] and span[1] <= end for start, end in others)


def _replaced(text: str, spans: Iterable[Span], replacement: str) -> str:
    """Spans that overlap are replaced as one."""
    parts = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], replacement]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def relative_paths(text: str, *folders: Path) -> str:
    """For logs: paths under `folders`, the project, Python or the user's home lose their beginning."""
    known = dict.fromkeys((*folders, ROOT, Path(sys.prefix), Path(sys.base_prefix)), "") | {Path.home(): f"~{os.sep}"}
    for folder in sorted(known, key=lambda folder: -len(folder.parts)):
        if len(folder.parts) > 1:
            text = text.replace(f"{folder}{os.sep}", known[folder])
    return text


def without_paths(text: str) -> str:
    return PATH.sub("(a path)", text)
