"""A first benchmark file, guessed from a table's columns and commented for its user to correct."""

import fnmatch
import glob
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from harness.cohort import numbers, paths, titles, units
from harness.cohort.categories import canonical
from harness.cohort.identifiers import FEW_VALUES, are_serial
from harness.cohort.table import Table, plain
from harness.cohort.values import NA_SPELLINGS, NO_NUMBER

UNKNOWN = "CHOOSE A COLUMN"
POSITIVE = {"1", "yes", "true", "y", "m1", "m2", "micro", "positive", "pos", "present", "+", "mvi+", "有", "阳性", "是"}
NEGATIVE = {"0", "no", "false", "n", "m0", "none", "negative", "neg", "absent", "-", "mvi-", "无", "阴性", "否"}
LOOKS_MISSING = r"\[.*\]|unknown|not (available|done|reported|known)|missing|不详|未知|未查"
LOOKS_LIKE_FILE = r".*\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|hdr|img|dcm|zip)\"?"
LOOKS_LIKE_DATE = r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}( .*)?"
CELLS_TO_JUDGE_BY = 40
MAX_LABEL_VALUES = 12
MAX_CLINICAL_NUMBERS = 60
"""More columns of numbers than this are taken for features."""


class Draft:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.left_out: dict[str, str] = {}
        """Why, by column."""
        self.open_questions = [doubt.message for doubt in table.doubts]
        every = {cell for row in table.rows for cell in row.cells if not cell[:1].isdigit()}
        self.missing = {cell for cell in every if re.fullmatch(LOOKS_MISSING, plain(cell))}
        self.cells = {title: self._filled(i) for i, title in enumerate(table.header) if title}
        self.free = list(self.cells)
        for title, times in Counter(table.header).items():
            if title and (times > 1 or not self.cells[title]):
                self._leave_out(title, "several columns have this title" if times > 1 else "it is empty")
        self.files = [title for title in self.free if self._holds_files(title)]
        self.free = [title for title in self.free if title not in self.files]
        self.lesion = self._take(titles.LESION)
        self.patient = self._take(titles.PATIENT, prefer=titles.PERSON) or self._take(titles.ANY_ID)
        self.label = self._take_label()
        self.site = self._take(titles.SITE)
        for title in list(self.free):
            if why := self._reason_to_leave_out(title):
                self._leave_out(title, why)
        measured = [title for title in self.free if self._share(title, numbers.readings) > 0.5]
        named = [title for title in measured if titles.suggests(title, titles.FEATURE)]
        self.features = measured if len(measured) - len(named) > MAX_CLINICAL_NUMBERS else named
        self.clinical = [title for title in self.free if title not in self.features]

    def text(self, name: str, table_path: str, encoding: str | None = None) -> str:
        lines = [
            "# A draft, guessed from the table's columns. Read every line, correct it, then run `mvi-zoo check`.",
            f"name = {_quoted(name)}",
            f"table = {_quoted(table_path)}",
            *([f"sheet = {_quoted(self.table.sheet)}"] if self.table.sheet else []),
            *([f"encoding = {_quoted(encoding)}"] if encoding else []),
            *(f"# {_quoted(doubt.message)[1:-1]}" for doubt in self.table.doubts),
            'outcome = "MVI"  # what the label means; the leaderboard shows it',
            f"patient = {self._required(self.patient, 'patient', 'the patient ids')}",
        ]
        lines.append(_optional("lesion", self.lesion, "for several rows a patient"))
        lines.append(_optional("site", self.site, "the hospital or scanner; folds are balanced by it"))
        mask_lines, image_lines = self._images()
        lines += [*mask_lines, "", "# Only these columns reach a method. Keep those that are known before surgery."]
        lines.append(f"clinical = {_list(self.clinical)}")
        if self.features:
            lines.append(f"features = {_list(self._feature_patterns())}")
        if self.missing:
            lines.append(f"missing = {_list(sorted(self.missing))}  # cells that count as empty")
        if self.left_out:
            lines += ["", "# Left out:", *(f"#   {_quoted(title)}: {why}" for title, why in self.left_out.items())]
        return "\n".join([*lines, "", "[label]", *self._label(), *image_lines, ""])

    def _filled(self, column: int) -> list[str]:
        cells = (row.cells[column] for row in self.table.rows)
        return [cell for cell in cells if cell.lower() not in NA_SPELLINGS and cell not in self.missing]

    def _share(self, title: str, test: Callable[[str], object]) -> float:
        cells = [cell for cell in self.cells[title][:CELLS_TO_JUDGE_BY] if cell not in NO_NUMBER]
        return sum(bool(test(cell)) for cell in cells) / max(len(cells), 1)

    def _holds_files(self, title: str) -> bool:
        def is_file(cell: str) -> bool:
            return bool(re.fullmatch(LOOKS_LIKE_FILE, cell.lower())) or (
                bool(re.search(r"[/\\]", cell) or titles.suggests(title, titles.FOLDER))
                and paths.exists(paths.locate(cell, self.table.path.parent))
            )

        return self._share(title, is_file) > 0.5

    def _take(self, pattern: str, prefer: str | None = None) -> str | None:
        found = [title for title in self.free if titles.suggests(title, pattern)]
        if prefer:
            found.sort(key=lambda title: not titles.suggests(title, prefer))
        return self._take_first(found, ask=bool(prefer))

    def _take_first(self, found: Sequence[str], *, ask: bool) -> str | None:
        if ask and len(found) > 1:
            others = ", ".join(map(_quoted, found[1:]))
            self.open_questions.append(f"Make sure that {_quoted(found[0])} is the right column, and not {others}.")
        if found:
            self.free.remove(found[0])
        return next(iter(found), None)

    def _take_label(self) -> str | None:
        few_values = [t for t in self.free if len(set(map(plain, self.cells[t]))) <= MAX_LABEL_VALUES]
        few_values.sort(key=lambda title: not titles.suggests(title, titles.PATHOLOGY))
        found = (title for pattern in titles.LABELS for title in few_values if titles.suggests(title, pattern))
        return self._take_first(list(dict.fromkeys(found)), ask=True)

    def _leave_out(self, title: str, why: str) -> None:
        self.free.remove(title)
        self.left_out[title] = why

    def _reason_to_leave_out(self, title: str) -> str | None:
        if titles.suggests(title, titles.BOOKKEEPING):
            return "looks like bookkeeping, not a measurement"
        if found := titles.postoperative(title, self.table.groups[self.table.column(title)]):
            return f"looks postoperative ({found.why}), and could give the label away"
        if titles.suggests(title, titles.FEATURE):
            return None
        if titles.suggests(title, titles.IDENTIFIER) or self._share(title, re.compile(LOOKS_LIKE_DATE).fullmatch) > 0.5:
            return "looks like an identifier or a date"
        if titles.suggests(title, titles.OUTCOME):
            return "looks like an outcome, and could give the label away"
        cells = self.cells[title]
        if len(set(cells)) > max(5, 0.8 * len(cells)) and self._share(title, _is_number) < 0.5:
            return "nearly every row has its own text, like an identifier"
        if len(set(cells)) > FEW_VALUES and all(map(str.isdecimal, cells)) and are_serial(title, [*map(float, cells)]):
            return "looks like an identifier or a date"
        return None

    def _required(self, title: str | None, key: str, what: str) -> str:
        if not title:
            self.open_questions.append(f"Set `{key}` to the column with {what}.")
        return _quoted(title or UNKNOWN)

    def _label(self) -> Iterator[str]:
        yield f"column = {self._required(self.label, 'column', 'the label')}"
        values = {canonical(cell): str(cell) for cell in self.cells.get(self.label or "", ())}
        unplaced = sorted(cell for key, cell in values.items() if key not in POSITIVE | NEGATIVE)
        # Codes such as 1 and 2 can mean either class.
        known = {} if "2" in values and "0" not in values else values
        yield f"positive = {_list(sorted(cell for key, cell in known.items() if key in POSITIVE))}"
        yield f"negative = {_list(sorted(cell for key, cell in known.items() if key in NEGATIVE))}"
        yield "exclude = []  # values whose patients are left out; an empty label always is"
        if unplaced:
            listed = ", ".join(map(_quoted, unplaced if known else sorted(values.values())))
            self.open_questions.append(f"Put each of the labels {listed} under `positive`, `negative` or `exclude`.")
            yield f"# {self.open_questions[-1]}"

    def _images(self) -> tuple[list[str], list[str]]:
        """The top-level keys, and the [images] table."""
        masks = [title for title in self.files if titles.suggests(title, titles.MASK)]
        images: dict[str, str] = {}
        for title in self.files:
            if title not in masks:
                name = titles.image_name(title, self.cells[title][0])
                images[f"{name}_{len(images) + 1}" if name in images else name] = title
        if not images:
            return [], []
        if any(name.startswith("CT_OR_MR") for name in images):
            self.open_questions.append("Under [images], replace CT_OR_MR with ct, mr or pet.")
        own = {name: mask for mask in masks for name, title in images.items() if _subject(mask) == _subject(title)}
        shared = [mask for mask in masks if len(masks) == 1 or mask not in own.values()]
        keys = [_optional("mask", next(iter(shared), None), "the lesion's outline")]
        self.left_out |= dict.fromkeys(shared[1:], "a second mask for the same images")
        reference = next(iter(own), None) if len(masks) == 1 else None
        own = own if len(masks) > 1 else {}
        if shared and len(images) - len(own) > 1:
            keys.append(_optional("reference", reference, "the name, under [images], of the image it was drawn on", ""))
            if not reference:
                self.open_questions.append("Set `reference` to the image that the mask was drawn on.")
        keys.append('# segment = "Tumor"  # where a mask holds several structures')
        table = ["", "[images]  # name = column; where a DICOM folder holds several series, write for example"]
        table.append('# ct_arterial = { image = "folder", series = "*arterial*" }')
        for name, title in images.items():
            column = _quoted(title)
            table.append(
                f"{name} = {{ image = {column}, mask = {_quoted(own[name])} }}" if name in own else f"{name} = {column}"
            )
        return keys, table

    def _feature_patterns(self) -> list[str]:
        """A glob for each prefix, unless it would take other columns along."""
        groups: dict[str, list[str]] = {}
        for title in self.features:
            groups.setdefault(glob.escape(re.split(r"(?<=[_-])", title)[0]) + "*", []).append(title)
        others = [plain(title) for title in self.cells if title not in self.features]
        patterns: list[str] = []
        for pattern, own in groups.items():
            is_exact = len(own) > 1 and not any(fnmatch.fnmatchcase(title, plain(pattern)) for title in others)
            patterns += [pattern] if is_exact else map(glob.escape, own)
        return patterns


def _is_number(cell: str) -> bool:
    return bool(numbers.readings(units.split(cell)[0]))


def _subject(title: str) -> set[str]:
    """`mask_mr_t1` and `mr_t1_path` are about the same image."""
    generic = rf"{titles.MASK}|{titles.FOLDER}"
    return {word for word in titles.words(title).split() if not re.search(generic, word)}


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's, so a title can break out of neither a string nor a comment."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _list(texts: Sequence[str]) -> str:
    line = ", ".join(map(_quoted, texts))
    return f"[{line}]" if len(line) < 80 else "[\n" + "".join(f"  {_quoted(text)},\n" for text in texts) + "]"


def _optional(key: str, value: str | None, comment: str, example: str = "column") -> str:
    return f"{key} = {_quoted(value)}  # {comment}" if value else f"# {key} = {_quoted(example)}  # {comment}"
