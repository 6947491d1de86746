"""Guesses what each column of a table is for, from its title and its cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from harness.cohort.benchmark import as_toml
from harness.cohort.checks.identifiers import are_serial
from harness.cohort.columns import paths, titles, units
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.column import NA_SPELLINGS, NO_NUMBER
from harness.cohort.columns.yes_no import MVI_WORDS
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.privacy import FEW_VALUES

LOOKS_MISSING = re.compile(r"\[.*\]|unknown|not (available|done|reported|known)|missing|不详|未知|未查")
LOOKS_LIKE_FILE = re.compile(r".*\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|hdr|img|dcm|zip)\"?")
LOOKS_LIKE_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}( .*)?")

CELLS_TO_JUDGE_BY = 40
"""A column is judged by this many of its first filled cells."""
MAJORITY = 0.5
MIN_NUMBERS_AMONG_TIMES = 0.9
"""In a column of survival times, more than this share of the cells are numbers."""
VALUES_OF_AN_EVENT = 2
"""A column of events has this many different values, and a column of times has more."""
MAX_LABEL_VALUES = 12
"""A column with more different values than this is not taken for the label."""
MAX_CLINICAL_NUMBERS = 60
"""If more columns of numbers than this have no feature's name, all columns of numbers are taken for features."""
# A column looks like an identifier if its number of different texts is above both of these limits.
FEW_TEXTS = 5
MAX_SHARE_OF_DIFFERENT_TEXTS = 0.8


class GuessedRoles:
    """The titles of the columns that seem to have each role. A column gets the first role that fits it."""

    def __init__(self, table: Spreadsheet) -> None:
        self._table = table
        self.missing = _texts_that_look_missing(table)
        """Cells such as `[Not Available]`, which are to count as empty."""
        self.cells = {title: self._filled_cells(index) for index, title in enumerate(table.header) if title}
        """By title, the cells that are not empty."""
        self.left_out: dict[str, str] = {}
        """By title, why a column gets no role."""
        self.questions: list[str] = []
        """What the user should check, since several columns fitted one role."""
        self._unassigned = list(self.cells)

        self._leave_out_repeated_and_empty()
        self.files = self._take_all(self._holds_files)
        self.ratings = self._take_all(self._holds_ratings)
        self.lesion = self._take_first(self._unassigned, titles.LESION)
        self.patient = self._take_patient()
        self.label = self._take_label()
        self.site = self._take_first(self._unassigned, titles.SITE)
        self.survival = self._take_endpoints()
        """The titles of each endpoint's time and event."""
        self._leave_out_unsuitable()

        numeric = [title for title in self._unassigned if self._share(title, numbers.readings) > MAJORITY]
        self.size = self._size_among(numeric)
        self.features = _features_among([title for title in numeric if title != self.size])
        features = set(self.features)
        self.clinical = [title for title in self._unassigned if title not in features]

    def _filled_cells(self, index: int) -> list[str]:
        cells = (row.cells[index] for row in self._table.rows)
        return [cell for cell in cells if cell.lower() not in NA_SPELLINGS and cell not in self.missing]

    def _share(self, title: str, passes: Callable[[str], object]) -> float:
        """The share of a column's first filled cells that pass a test."""
        cells = [cell for cell in self.cells[title][:CELLS_TO_JUDGE_BY] if cell not in NO_NUMBER]
        if not cells:
            return 0
        return sum(bool(passes(cell)) for cell in cells) / len(cells)

    def _take_all(self, fits: Callable[[str], bool]) -> list[str]:
        """Takes every unassigned title that fits."""
        taken = [title for title in self._unassigned if fits(title)]
        for title in taken:
            self._unassigned.remove(title)
        return taken

    def _take_first(self, candidates: Sequence[str], *patterns: str, prefer: str = "") -> str | None:
        """Takes the first candidate that fits a pattern, trying the patterns in their order.

        With `prefer`, the titles that fit that pattern too come first, and the user is told of the others.
        """
        preferred_first = sorted(candidates, key=lambda title: not titles.suggests(title, prefer))
        matches = []
        for pattern in patterns:
            matches += [title for title in preferred_first if titles.suggests(title, pattern)]
        if not matches:
            return None
        best, *others = dict.fromkeys(matches)
        if prefer and others:
            listed = ", ".join(map(as_toml, others))
            self.questions.append(f"Make sure that {as_toml(best)} is the right column, and not {listed}.")
        self._unassigned.remove(best)
        return best

    def _leave_out(self, title: str, reason: str) -> None:
        self._unassigned.remove(title)
        self.left_out[title] = reason

    def _leave_out_repeated_and_empty(self) -> None:
        title_counts = Counter(self._table.header)
        for title, cells in self.cells.items():
            if title_counts[title] > 1:
                self._leave_out(title, "several columns have this title")
            elif not cells:
                self._leave_out(title, "it is empty")

    def _holds_files(self, title: str) -> bool:
        title_suggests_paths = titles.suggests(title, titles.FOLDER)

        def is_file(cell: str) -> bool:
            if LOOKS_LIKE_FILE.fullmatch(cell.lower()):
                return True
            may_be_folder = title_suggests_paths or "/" in cell or "\\" in cell
            return may_be_folder and paths.exists(paths.locate(cell, self._table.path.parent))

        return self._share(title, is_file) > MAJORITY

    def _holds_ratings(self, title: str) -> bool:
        return titles.is_rating(title) and self._share(title, _is_rating) > MAJORITY

    def _take_patient(self) -> str | None:
        patient = self._take_first(self._unassigned, titles.PATIENT, prefer=titles.PERSON)
        return patient or self._take_first(self._unassigned, titles.ANY_ID)

    def _take_label(self) -> str | None:
        with_few_values = [
            title for title in self._unassigned if len(set(map(normalised_text, self.cells[title]))) <= MAX_LABEL_VALUES
        ]
        return self._take_first(with_few_values, *titles.LABELS, prefer=titles.PATHOLOGY)

    def _take_endpoints(self) -> list[tuple[str, str]]:
        """Takes the column of times and the column of events of each usual survival endpoint that has both."""
        endpoints = []
        for patterns in titles.SURVIVAL:
            times = [title for title in self._unassigned if self._holds_times(title, patterns.time)]
            events = [title for title in self._unassigned if self._holds_events(title, patterns.event)]
            if times and events:
                time = times[0]
                event = min(events, key=len)
                self._unassigned.remove(time)
                self._unassigned.remove(event)
                endpoints.append((time, event))
        return endpoints

    def _holds_times(self, title: str, pattern: str) -> bool:
        return (
            titles.suggests(title, pattern)
            and self._count_values(title) > VALUES_OF_AN_EVENT
            and self._share(title, _is_number) > MIN_NUMBERS_AMONG_TIMES
        )

    def _holds_events(self, title: str, pattern: str) -> bool:
        return titles.suggests(title, pattern) and self._count_values(title) == VALUES_OF_AN_EVENT

    def _count_values(self, title: str) -> int:
        return len(set(map(canonical, self.cells[title])))

    def _leave_out_unsuitable(self) -> None:
        for title in list(self._unassigned):
            if reason := self._reason_to_leave_out(title):
                self._leave_out(title, reason)

    def _reason_to_leave_out(self, title: str) -> str | None:
        """Why no method should see this column, if there is a reason."""
        if titles.suggests(title, titles.BOOKKEEPING):
            return "looks like bookkeeping, not a measurement"
        group = self._table.groups[self._table.column(title)]
        if hint := titles.postoperative_hint(title, group):
            return f"looks postoperative ({hint.reason}), and could give the label away"
        if titles.suggests(title, titles.FEATURE):
            return None
        if titles.suggests(title, titles.IDENTIFIER) or self._share(title, LOOKS_LIKE_DATE.fullmatch) > MAJORITY:
            return "looks like an identifier or a date"
        if titles.suggests(title, titles.OUTCOME):
            return "looks like an outcome, and could give the label away"

        cells = self.cells[title]
        different_cells = len(set(cells))
        are_nearly_all_different = different_cells > max(FEW_TEXTS, MAX_SHARE_OF_DIFFERENT_TEXTS * len(cells))
        if are_nearly_all_different and self._share(title, _is_number) < MAJORITY:
            return "nearly every row has its own text, like an identifier"
        are_many_whole_numbers = different_cells > FEW_VALUES and all(cell.isdecimal() for cell in cells)
        if are_many_whole_numbers and are_serial(title, [float(cell) for cell in cells]):
            return "looks like an identifier or a date"
        return None

    def _size_among(self, numeric: Sequence[str]) -> str | None:
        """The first column of numbers that seems to be the tumour's size."""
        for title in numeric:
            if titles.suggests(title, titles.FEATURE) or not titles.suggests(title, titles.SIZE):
                continue
            # Without a size column, the mask's volume is used. That is more exact than codes such as "over 5 cm".
            is_measured = len(set(self.cells[title])) > FEW_VALUES
            if is_measured or not self.files:
                return title
        return None


def _texts_that_look_missing(table: Spreadsheet) -> set[str]:
    texts = {cell for row in table.rows for cell in row.cells if not cell[:1].isdigit()}
    return {text for text in texts if LOOKS_MISSING.fullmatch(normalised_text(text))}


def _features_among(numeric: list[str]) -> list[str]:
    """The columns of numbers that are named like features, or all of them if the others are too many to be clinical."""
    named_like_features = [title for title in numeric if titles.suggests(title, titles.FEATURE)]
    if len(numeric) - len(named_like_features) > MAX_CLINICAL_NUMBERS:
        return numeric
    return named_like_features


def _is_number(cell: str) -> bool:
    """Whether the cell is a number, with or without a unit."""
    return bool(numbers.readings(units.split_off_unit(cell).number))


def _is_rating(cell: str) -> bool:
    return _is_number(cell) or canonical(cell) in MVI_WORDS.both
