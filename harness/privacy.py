"""What may leave the private files, for the leaderboard, a report, a bundle or the cache's counts.

The rule: a value may leave if `LEAST_PATIENTS` patients share it. A measurement may also leave as a summary, such as a
median, but an identifier may not. An entry's error message can quote anything, so it never leaves.
"""

import math
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.files import ROOT, digest

LEAST_PATIENTS = 5
"""A value that at least this many patients share identifies none of them."""
WITHHELD = "(withheld)"
FEW_VALUES = 6
"""A column with no more distinct values than this holds codes."""
LETTERS_OF_A_WORD = 3
"""A shorter value, such as `iv`, is in many words by chance. It is hidden only in quotes, after an equals sign or
after its column's title.
"""
LETTERS_OF_A_RARE_WORD = 6
"""A value of this length is not in another word by chance."""
DIGITS_OF_A_MEASUREMENT = 3
"""A number with fewer, such as 0.5 or 12, equals some patient's value by chance."""
SMALLEST_PRIVATE_SERIAL_NUMBER = 10 ** (DIGITS_OF_A_MEASUREMENT - 1)
"""A smaller number is not hidden even if a column of identifiers holds it, since it occurs in texts by chance."""
DIGITS_OF_A_SERIAL_NUMBER = 5
LONG_NUMBER = 10 ** (DIGITS_OF_A_SERIAL_NUMBER - 1)
"""A column of smaller numbers is not taken for an identifier by its values alone."""
SERIAL_NUMBERS_SPAN = 100
"""A number is not taken for a serial number if the column's largest is more than this many times as large."""
MIN_SHARE_OF_SERIAL_NUMBERS = 0.7
"""A column holds serial numbers if more than this share of its numbers are long and do not end in 0.

About nine in ten are expected, but a small cohort may have fewer.
"""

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
"""Where a part of a text starts and ends."""


def shared_texts(texts: Iterable[object]) -> list[str]:
    """Takes one value for each patient, and gives the texts that enough of them share, the most frequent first."""
    patients_with = Counter(text for text in texts if isinstance(text, str))
    shared = [text for text, patients in patients_with.items() if patients >= LEAST_PATIENTS]
    return sorted(shared, key=lambda text: (-patients_with[text], text))


def look_like_serial_numbers(numbers: Collection[float]) -> bool:
    """Whether a column's distinct numbers look like hospital numbers or dates, whatever its title."""
    if not numbers or not all(number.is_integer() for number in numbers):
        return False
    # Counts of cells are as long but rounded, and viral loads span many orders of magnitude.
    smallest_serial = max(max(numbers) / SERIAL_NUMBERS_SPAN, LONG_NUMBER)
    long_and_exact = [number for number in numbers if number >= smallest_serial and number % 10 != 0]
    return len(long_and_exact) > MIN_SHARE_OF_SERIAL_NUMBERS * len(numbers)


def pseudonym(patient: str) -> str:
    """Gives a digest of a patient's id, by which the patient can be recognised later without being named."""
    return digest("a patient of mvi-zoo", patient)


def as_quotation(job_message: str) -> str:
    """Makes a job's own words about its failure look like an exception, so that `public_reason` withholds them."""
    return job_message if RAISED.match(job_message) else f"Error: {job_message}"


def public_reason(reason: str) -> str:
    """Why a job failed, in words that may be published. Of an exception, only the type is kept."""
    quoted_exception = RAISED.match(reason)
    if not quoted_exception:
        return reason
    exception_type = quoted_exception[1]
    return OUT_OF_MEMORY if exception_type == "MemoryError" else exception_type


class PrivateValues:
    """A cohort's values that too few patients share, and the means to find them in an entry's own words.

    A value is found in any letter case, after any prefix, and with any punctuation between its letters. So is one
    word of it, such as a surname, if it is from an identifier or follows its column's title.

    >>> causes = [(str(patient), "HBV") for patient in range(5)] + [("5", "Wilson disease")]
    >>> private = PrivateValues({"cause": causes})
    >>> private.redact("clinical/WILSON_DISEASE"), private.redact("clinical/HBV")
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
        """`columns` has the cells by title, and `identifiers` are the titles of those that hold names or numbers.

        `ids` are the patients' ids. The `titles` of further inputs and the names of the `images` are no secret.
        """
        self._titles = {*columns, *titles}
        self._identifiers = [_alphanumeric(title) for title in identifiers]
        self._rare_by_title: dict[str, set[str]] = {}
        self._rare_texts = {_alphanumeric(patient) for patient in ids if not patient.isdecimal()}
        self._shared_texts = {_alphanumeric(name) for name in (*columns, *images)}
        self._measurements: set[float] = set()
        self._serial_numbers: set[float] = set()
        for title, cells in columns.items():
            self._add_column(title, cells, is_identifier=title in identifiers)

    def _add_column(self, title: str, cells: PatientCells, *, is_identifier: bool) -> None:
        rare_words = _rare_words(cells)
        rare_in_column = self._rare_by_title.setdefault(_alphanumeric(title), set())
        rare_in_column |= rare_words
        if is_identifier:
            self._rare_texts |= rare_words

        for value, patient_count in _patients_by_value(cells).items():
            is_rare = patient_count < LEAST_PATIENTS
            if isinstance(value, str) and is_rare:
                rare_in_column.add(_alphanumeric(value))
                self._rare_texts.add(_alphanumeric(value))
            elif isinstance(value, str):
                self._shared_texts.add(_alphanumeric(value))
            elif is_rare:
                rare_in_column.add(_alphanumeric(f"{value:.15g}"))
                self._add_rare_number(abs(value), is_identifier=is_identifier)

    def _add_rare_number(self, number: float, *, is_identifier: bool) -> None:
        # A whole number, such as 107, is as often the number of features as one patient's platelets.
        has_decimals = bool(number % 1)
        if is_identifier and number >= SMALLEST_PRIVATE_SERIAL_NUMBER:
            self._serial_numbers.add(number)
        elif has_decimals and _significant_digits(number) >= DIGITS_OF_A_MEASUREMENT:
            self._measurements.add(number)

    def is_serial_number(self, number: float) -> bool:
        """Whether the number stands in a column of identifiers."""
        return abs(number) in self._serial_numbers

    def is_private_number(self, number: float) -> bool:
        """Whether the number is an identifier, or an exact measurement that too few patients share."""
        return self.is_serial_number(number) or abs(number) in self._measurements

    def names_an_identifier(self, name: str) -> bool:
        """Whether an entry's name for an input, such as `clinical/MRN`, holds the title of an identifier."""
        if name in self._titles:
            return _alphanumeric(name) in self._identifiers
        return any(_spans_of(title, _lower_case(name), whole_word=True) for title in self._identifiers)

    def redact(self, text: str, replacement: str = WITHHELD) -> str:
        """The text with each private value replaced.

        A text with nothing to hide is returned as it is, and any other in lower case.
        """
        if text in self._titles:
            return text
        prefix, slash, last_part = text.rpartition("/")
        if slash and last_part in self._titles:
            return f"{self.redact(prefix, replacement)}/{last_part}"
        lower_case = _lower_case(text)
        private_spans = self._private_spans(lower_case)
        return _replaced(lower_case, private_spans, replacement) if private_spans else text

    def redact_remark(self, text: str, patient_count: int) -> str:
        """Redacts an entry's remark on some patients. If they are few, every number is hidden, as it may be theirs."""
        text = self.redact(text)
        return text if patient_count >= LEAST_PATIENTS else NUMBER.sub(WITHHELD, text)

    def _private_spans(self, text: str) -> list[Span]:
        """Where a text in lower case has a private value that is not part of a public one."""
        public_spans = _spans_of_values(self._shared_texts, text)
        suspects = [*_spans_of_values(self._rare_texts, text), *self._quoted_values(text), *self._private_numbers(text)]
        private_spans = [span for span in suspects if not _lies_in_one_of(span, public_spans)]
        # `wilson=yes` is private although many patients have a yes in another column.
        for span in self._values_after_titles(text):
            longer_public_spans = [public_span for public_span in public_spans if public_span != span]
            if not _lies_in_one_of(span, longer_public_spans):
                private_spans.append(span)
        return private_spans

    def _quoted_values(self, text: str) -> Iterator[Span]:
        """Rare values in quotes or after an equals sign. There, even a short one is no coincidence."""
        for word in re.finditer(r"""(?<=['"=])[^\W_]+""", text):
            if word[0] in self._rare_texts and word[0] not in self._shared_texts:
                yield word.span()

    def _private_numbers(self, text: str) -> Iterator[Span]:
        for match in NUMBER.finditer(text):
            number = float(match[0])
            if self.is_private_number(number) or _significant_digits(number) >= DIGITS_OF_A_SERIAL_NUMBER:
                yield match.span()

    def _values_after_titles(self, text: str) -> Iterator[Span]:
        """A column's rare values where they follow its title, as in `stage_iv`."""
        alphanumeric_text = _alphanumeric(text)
        for title, values in self._rare_by_title.items():
            if title not in alphanumeric_text:
                continue
            for value in values:
                if value and title + value in alphanumeric_text:
                    title_pattern = _with_any_separators(title)
                    value_pattern = _with_any_separators(value)
                    pattern = rf"(?<![a-z]){title_pattern}{SEPARATORS}({value_pattern})(?![a-z0-9])"
                    yield from (match.span(1) for match in re.finditer(pattern, text))


def _patients_by_value(cells: PatientCells) -> Counter[float | str]:
    """How many patients have each value. A patient with several lesions counts once, and an empty cell not at all."""
    patients: Counter[float | str] = Counter()
    for _patient, value in set(cells):
        if isinstance(value, str) or (value is not None and not math.isnan(value)):
            patients[value] += 1
    return patients


def _rare_words(cells: PatientCells) -> set[str]:
    """The single words of a column's texts, such as a surname, that too few patients share."""
    patient_words: set[tuple[str, str]] = set()
    for patient, value in cells:
        if isinstance(value, str):
            patient_words.update((patient, word) for word in WORD.findall(_lower_case(value)))
    words = [word for _patient, word in patient_words]
    return set(words).difference(shared_texts(words))


def _lower_case(text: str) -> str:
    """The text in lower case, with ordinary letters in place of full-width letters and ligatures."""
    return unicodedata.normalize("NFKC", text).casefold()


def _alphanumeric(text: str) -> str:
    """Only the letters and digits: `Wilson's disease` and `WILSONS_DISEASE` both become `wilsonsdisease`."""
    return re.sub(SEPARATORS, "", _lower_case(text))


def _with_any_separators(letters: str) -> str:
    """A pattern for these letters with any punctuation or spaces between them."""
    return SEPARATORS.join(re.escape(letter) for letter in letters)


def _spans_of_values(values: Collection[str], text: str) -> list[Span]:
    """Where a text in lower case has one of these values, each given by its `_alphanumeric`."""
    alphanumeric_text = _alphanumeric(text)
    spans = []
    for value in values:
        # A Chinese word may be one character.
        is_long_enough = len(value) >= LETTERS_OF_A_WORD or not value.isascii()
        if value in alphanumeric_text and is_long_enough:
            spans += _spans_of(value, text, whole_word=len(value) < LETTERS_OF_A_RARE_WORD)
    return spans


def _spans_of(letters: str, text: str, *, whole_word: bool) -> list[Span]:
    pattern = _with_any_separators(letters)
    if whole_word and letters.isascii():
        pattern = rf"(?<![a-z0-9]){pattern}(?![a-z0-9])"
    return [match.span() for match in re.finditer(pattern, text)]


def _significant_digits(number: float) -> int:
    """Counts a number's significant digits: 20.5 has three, and 1000 has one."""
    mantissa = f"{abs(number):.14e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0"))


def _lies_in_one_of(span: Span, others: Sequence[Span]) -> bool:
    start, end = span
    return any(other_start <= start and end <= other_end for other_start, other_end in others)


def _replaced(text: str, spans: Iterable[Span], replacement: str) -> str:
    """The text with each span replaced. Spans that overlap are replaced as one."""
    parts = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [text[position:start], replacement]
        position = max(position, end)
    parts.append(text[position:])
    return "".join(parts)


def relative_paths(text: str, *folders: Path) -> str:
    """For logs: paths under `folders`, the project, Python or the user's home lose their beginning."""
    replacements = dict.fromkeys((*folders, ROOT, Path(sys.prefix), Path(sys.base_prefix)), "")
    replacements[Path.home()] = f"~{os.sep}"
    deepest_first = sorted(replacements, key=lambda folder: -len(folder.parts))
    for folder in deepest_first:
        is_root = len(folder.parts) <= 1
        if not is_root:
            text = text.replace(f"{folder}{os.sep}", replacements[folder])
    return text


def without_paths(text: str) -> str:
    """Replaces each path in the text, since a path may hold a patient's name or id."""
    return PATH.sub("(a path)", text)
