"""Reads each row's label, as the [label] table of the benchmark file describes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from harness.cohort.benchmark import Label
from harness.cohort.columns import coding
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.column import empty_texts
from harness.cohort.columns.yes_no import PLAIN_WORDS
from harness.cohort.reading.named_cells import NamedCells
from harness.cohort.spreadsheet.rows import SheetRow
from harness.errors import InputError
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy

UNKNOWN_LABEL = "unknown label"
UNCLEAR_LABEL_CODING = "unclear label coding"
EMPTY_LABEL_AS_CLASS = "empty label as a class"
LABEL_WITH_TWO_MEANINGS = "label with two meanings"


class _LabelMeaning(Enum):
    """What a text in the label's column means. The last two values are reasons for leaving a patient out."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    EXCLUDED = "excluded label"
    EMPTY = "no label"


_CLASS_OF = {_LabelMeaning.POSITIVE: 1, _LabelMeaning.NEGATIVE: 0}
_BENCHMARK_KEY_OF = {
    _LabelMeaning.POSITIVE: "label.positive",
    _LabelMeaning.NEGATIVE: "label.negative",
    _LabelMeaning.EXCLUDED: "label.exclude",
}


@dataclass
class RowLabels:
    """What the label's column says, by row number. A row whose label is unknown is in neither mapping."""

    classes: dict[int, int] = field(default_factory=dict)
    """1 for a positive lesion, and 0 for a negative one."""
    reasons_to_exclude: dict[int, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    @property
    def any_are_known(self) -> bool:
        """False where the labels were not read, or where none of them could be understood."""
        return bool(self.classes or self.reasons_to_exclude)


def read_labels(cells: NamedCells, rows: Sequence[SheetRow], label: Label) -> RowLabels:
    """Reads the label of each row. Raises InputError if the benchmark file's [label] contradicts itself."""
    meaning_of = _usual_meanings(label, cells.roles.missing_codes(label.column)) | _stated_meanings(label)
    labels = RowLabels(problems=list(_title_problems(cells, label)))
    for row in rows:
        text = cells.text(row, label.column)
        meaning = meaning_of.get(canonical(text))
        if meaning is None:
            cause = (
                f"unknown label {text!r}; correct it, or list it under `positive`, `negative` or `exclude` in [label]"
            )
            remedies = [CORRECT_TABLE, *(Remedy(Action.ADD_TO_KEY, key, text) for key in _BENCHMARK_KEY_OF.values())]
            labels.problems.append(cells.problem(UNKNOWN_LABEL, row, label.column, cause, remedies))
        elif meaning in _CLASS_OF:
            labels.classes[row.number] = _CLASS_OF[meaning]
        else:
            labels.reasons_to_exclude[row.number] = meaning.value
    return labels


def _usual_meanings(label: Label, missing: Sequence[str]) -> dict[str, _LabelMeaning]:
    """The default meanings, by canonical text.

    Texts such as `NA` mean "no label". Plain words such as `yes` and `no` mean a class, unless the benchmark file
    lists its own values for that class.
    """
    meanings: dict[str, _LabelMeaning] = {}
    if not label.positive:
        meanings |= dict.fromkeys(PLAIN_WORDS.yes, _LabelMeaning.POSITIVE)
    if not label.negative:
        meanings |= dict.fromkeys(PLAIN_WORDS.no, _LabelMeaning.NEGATIVE)
    return meanings | dict.fromkeys(empty_texts(missing), _LabelMeaning.EMPTY)


def _stated_meanings(label: Label) -> dict[str, _LabelMeaning]:
    """By canonical text, the meanings that the benchmark file lists."""
    listed = {
        _LabelMeaning.POSITIVE: label.positive,
        _LabelMeaning.NEGATIVE: label.negative,
        _LabelMeaning.EXCLUDED: label.exclude,
    }
    meanings: dict[str, _LabelMeaning] = {}
    for meaning, texts in listed.items():
        for text in texts:
            remedies: tuple[Remedy, ...] = (Remedy(Action.REMOVE_FROM_KEY, _BENCHMARK_KEY_OF[meaning], text),)
            if not text.strip() and meaning in _CLASS_OF:
                message = "[label]: an empty label cannot stand for a class"
                raise InputError(Problem(EMPTY_LABEL_AS_CLASS, message, column=label.column, remedies=remedies))
            first_meaning = meanings.setdefault(canonical(text), meaning)
            if first_meaning is not meaning:
                message = f"[label]: {text!r} is given two meanings"
                remedies += (Remedy(Action.SET_KEY, _BENCHMARK_KEY_OF[first_meaning]),)
                raise InputError(Problem(LABEL_WITH_TWO_MEANINGS, message, column=label.column, remedies=remedies))
    return meanings


def _title_problems(cells: NamedCells, label: Label) -> Iterator[Problem]:
    """Under a title such as `No MVI`, the benchmark file must say which values are positive."""
    table = cells.table
    index = cells.roles.positions[label.column]
    title = table.title_with_group(index)
    if label.positive or label.negative or coding.one_is_positive(title):
        return
    cause = (
        f"under the title {title!r}, 1 or yes may mean a negative patient; "
        "list the values of each class under `positive` and `negative` in [label]"
    )
    remedies = [Remedy(Action.SET_KEY, _BENCHMARK_KEY_OF[meaning]) for meaning in _CLASS_OF]
    yield table.problem(UNCLEAR_LABEL_CODING, cause, column=table.header[index], remedies=remedies)
