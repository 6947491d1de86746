"""A first benchmark file, guessed from a table's columns and commented for its user to correct."""

import fnmatch
import glob
import re
from collections import Counter
from collections.abc import Callable, Sequence

import tomlkit
from tomlkit import TOMLDocument, comment, items, nl

from harness.cohort.benchmark import as_toml
from harness.cohort.checks.identifiers import FEW_VALUES, are_serial
from harness.cohort.columns import coding, paths, titles, units
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.column import NA_SPELLINGS, NO_NUMBER
from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet

HEADING = "A draft, guessed from the table's columns. Read every line, correct it, then run `mvi-zoo check`."
UNKNOWN = "CHOOSE A COLUMN"
POSITIVE = {"1", "yes", "true", "y", "m1", "m2", "micro", "positive", "pos", "present", "+", "mvi+", "有", "阳性", "是"}
NEGATIVE = {"0", "no", "false", "n", "m0", "none", "negative", "neg", "absent", "-", "mvi-", "无", "阴性", "否"}
LOOKS_MISSING = r"\[.*\]|unknown|not (available|done|reported|known)|missing|不详|未知|未查"
LOOKS_LIKE_FILE = r".*\.(nii|nii\.gz|nrrd|nhdr|mha|mhd|hdr|img|dcm|zip)\"?"
LOOKS_LIKE_DATE = r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}( .*)?"
MAX_LIST_WIDTH = 81
CELLS_TO_JUDGE_BY = 40
MAX_LABEL_VALUES = 12
MAX_CLINICAL_NUMBERS = 60
"""More columns of numbers than this are taken for features."""


class Draft:
    def __init__(self, table: Spreadsheet) -> None:
        self.table = table
        self.left_out: dict[str, str] = {}
        """Why, by column."""
        self.open_questions = [doubt.message for doubt in table.doubts]
        every = {cell for row in table.rows for cell in row.cells if not cell[:1].isdigit()}
        self.missing = {cell for cell in every if re.fullmatch(LOOKS_MISSING, normalised_text(cell))}
        self.cells = {title: self._filled(i) for i, title in enumerate(table.header) if title}
        self.free = list(self.cells)
        for title, times in Counter(table.header).items():
            if title and (times > 1 or not self.cells[title]):
                self._leave_out(title, "several columns have this title" if times > 1 else "it is empty")
        self.files = [title for title in self.free if self._holds_files(title)]
        self.free = [title for title in self.free if title not in self.files]
        self.ratings = [title for title in self.free if titles.is_rating(title) and self._share(title, _is_rated) > 0.5]
        self.free = [title for title in self.free if title not in self.ratings]
        self.lesion = self._take(self.free, titles.LESION)
        named_id = self._take(self.free, titles.PATIENT, prefer=titles.PERSON)
        self.patient = named_id or self._take(self.free, titles.ANY_ID)
        few_values = [
            title for title in self.free if len(set(map(normalised_text, self.cells[title]))) <= MAX_LABEL_VALUES
        ]
        self.label = self._take(few_values, *titles.LABELS, prefer=titles.PATHOLOGY)
        self.site = self._take(self.free, titles.SITE)
        self.survival = [pair for patterns in titles.SURVIVAL if (pair := self._endpoint(*patterns))]
        for title in list(self.free):
            if why := self._reason_to_leave_out(title):
                self._leave_out(title, why)
        measured = [title for title in self.free if self._share(title, numbers.readings) > 0.5]
        named = [title for title in measured if titles.suggests(title, titles.FEATURE)]
        sizes = (title for title in measured if title not in named and titles.suggests(title, titles.SIZE))
        # Codes such as "over 5 cm" say less than the mask's volume, which is the size where none is set.
        self.size = next((title for title in sizes if not self.files or self._is_measured_size(title)), None)
        measured = [title for title in measured if title != self.size]
        self.features = measured if len(measured) - len(named) > MAX_CLINICAL_NUMBERS else named
        self.clinical = [title for title in self.free if title not in self.features]

    def text(self, name: str, table_path: str, encoding: str | None = None) -> str:
        file = tomlkit.document()
        file.add(comment(HEADING))
        keys = {"name": name, "table": table_path, "sheet": self.table.sheet, "encoding": encoding}
        file.update({key: value for key, value in keys.items() if value})
        for doubt in self.table.doubts:
            file.add(comment(as_toml(doubt.message)[1:-1]))
        _add(file, "outcome", "MVI", "what the label means; the leaderboard shows it")
        file["patient"] = self._required(self.patient, "patient", "the patient ids")
        _add(file, "lesion", self.lesion, "for several rows a patient")
        _add(file, "site", self.site, "the hospital or scanner; folds are balanced by it")
        _add(file, "size", self.size, "the tumour's diameter or volume; without it, the mask's volume is used")
        images = self._images(file)
        file.add(nl()).add(comment("Only these columns reach a method. Keep those that are known before surgery."))
        file["clinical"] = _list(self.clinical)
        if self.features:
            file["features"] = _list(self._feature_patterns())
        if self.missing:
            file["missing"] = _list(sorted(self.missing)).comment("cells that count as empty")
        if self.left_out:
            reasons = (f"  {as_toml(title)}: {why}" for title, why in self.left_out.items())
            file.add(nl()).add(comment("\n".join(["Left out:", *reasons])))
        file["label"] = self._label()
        if images:
            file["images"] = images
        if self.ratings:
            file["scores"] = self._scores()
        if self.survival:
            file.add(nl())
        for time, event in self.survival:
            endpoint = tomlkit.table().add("time", time).add("event", event)
            file.setdefault("survival", tomlkit.aot()).append(endpoint.comment("for the report; no method sees it"))
        return file.as_string()

    def _filled(self, column: int) -> list[str]:
        cells = (row.cells[column] for row in self.table.rows)
        return [cell for cell in cells if cell.lower() not in NA_SPELLINGS and cell not in self.missing]

    def _share(self, title: str, test: Callable[[str], object]) -> float:
        cells = [cell for cell in self.cells[title][:CELLS_TO_JUDGE_BY] if cell not in NO_NUMBER]
        return sum(bool(test(cell)) for cell in cells) / max(len(cells), 1)

    def _is_measured_size(self, title: str) -> bool:
        return len(set(self.cells[title])) > FEW_VALUES

    def _holds_files(self, title: str) -> bool:
        def is_file(cell: str) -> bool:
            return bool(re.fullmatch(LOOKS_LIKE_FILE, cell.lower())) or (
                bool(re.search(r"[/\\]", cell) or titles.suggests(title, titles.FOLDER))
                and paths.exists(paths.locate(cell, self.table.path.parent))
            )

        return self._share(title, is_file) > 0.5

    def _take(self, among: Sequence[str], *patterns: str, prefer: str = "") -> str | None:
        """The first title that fits, by the order of the patterns. With `prefer`, the user is told of the others."""
        ordered = sorted(among, key=lambda title: not titles.suggests(title, prefer))
        found = list(dict.fromkeys(t for pattern in patterns for t in ordered if titles.suggests(t, pattern)))
        if not found:
            return None
        if prefer and len(found) > 1:
            others = ", ".join(map(as_toml, found[1:]))
            self.open_questions.append(f"Make sure that {as_toml(found[0])} is the right column, and not {others}.")
        self.free.remove(found[0])
        return found[0]

    def _endpoint(self, time_title: str, event_title: str) -> tuple[str, str] | None:
        """A column of times, and one with two values."""
        kinds = {title: len(set(map(canonical, self.cells[title]))) for title in self.free}
        times = (
            t for t in self.free if kinds[t] > 2 and titles.suggests(t, time_title) and self._share(t, _is_number) > 0.9
        )
        events = (title for title in self.free if kinds[title] == 2 and titles.suggests(title, event_title))
        if not ((time := next(times, None)) and (event := min(events, key=len, default=None))):
            return None
        self.free = [title for title in self.free if title not in (time, event)]
        return time, event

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
        return title or UNKNOWN

    def _label(self) -> items.Table:
        label = tomlkit.table().add("column", self._required(self.label, "column", "the label"))
        values = {canonical(cell): str(cell) for cell in self.cells.get(self.label or "", ())}
        unplaced = sorted(cell for key, cell in values.items() if key not in POSITIVE | NEGATIVE)
        # Codes such as 1 and 2 can mean either class.
        known = {} if "2" in values and "0" not in values else values
        if self.label and not coding.one_is_positive(self.label):
            known = {}
            unplaced = sorted(values.values())
        label["positive"] = _list(sorted(cell for key, cell in known.items() if key in POSITIVE))
        label["negative"] = _list(sorted(cell for key, cell in known.items() if key in NEGATIVE))
        label["exclude"] = _list([]).comment("values whose patients are left out; an empty label always is")
        if unplaced:
            listed = ", ".join(map(as_toml, unplaced if known else sorted(values.values())))
            self.open_questions.append(f"Put each of the labels {listed} under `positive`, `negative` or `exclude`.")
            label.add(comment(self.open_questions[-1]))
        return label

    def _images(self, file: TOMLDocument) -> items.Table | None:
        """The [images] table. The keys that go with it, such as `mask`, are added to `file`."""
        masks = [title for title in self.files if titles.suggests(title, titles.MASK)]
        images: dict[str, str] = {}
        for title in self.files:
            if title not in masks:
                name = titles.image_name(title, self.cells[title][0])
                images[f"{name}_{len(images) + 1}" if name in images else name] = title
        if not images:
            return None
        if any(name.startswith("CT_OR_MR") for name in images):
            self.open_questions.append("Under [images], replace CT_OR_MR with ct, mr or pet.")
        own = {name: mask for mask in masks for name, title in images.items() if _subject(mask) == _subject(title)}
        shared = [mask for mask in masks if len(masks) == 1 or mask not in own.values()]
        _add(file, "mask", next(iter(shared), None), "the lesion's outline")
        second = next((title for title in shared[1:] if titles.suggests(title, titles.SECOND_READER)), None)
        if second:
            _add(file, "second_mask", second, "a second reader's outline of the same lesion")
        self.left_out |= {title: "a second mask for the same images" for title in shared[1:] if title != second}
        reference = next(iter(own), None) if len(masks) == 1 else None
        own = own if len(masks) > 1 else {}
        if shared and len(images) - len(own) > 1:
            _add(file, "reference", reference, "the name, under [images], of the image it was drawn on", example="")
            if not reference:
                self.open_questions.append("Set `reference` to the image that the mask was drawn on.")
        _add(file, "segment", None, "where a mask holds several structures", example="Tumor")
        table = tomlkit.table()
        table.comment("name = column; where a DICOM folder holds several series, write for example")
        table.add(comment('ct_arterial = { image = "folder", series = "*arterial*" }'))
        for name, title in images.items():
            table[name] = tomlkit.inline_table().add("image", title).add("mask", own[name]) if name in own else title
        return table

    def _scores(self) -> items.Table:
        table = tomlkit.table()
        table.comment("readers' ratings, which become rows of the leaderboard; higher must mean positive")
        for number, title in enumerate(self.ratings, 1):
            name = titles.words(title).replace(" ", "_")[:50]
            table[f"{name}_{number}" if name in table else name] = title
        return table

    def _feature_patterns(self) -> list[str]:
        """A glob for each prefix, unless it would take other columns along."""
        groups: dict[str, list[str]] = {}
        for title in self.features:
            groups.setdefault(glob.escape(re.split(r"(?<=[_-])", title)[0]) + "*", []).append(title)
        others = [normalised_text(title) for title in self.cells if title not in self.features]
        patterns: list[str] = []
        for pattern, own in groups.items():
            is_exact = len(own) > 1 and not any(
                fnmatch.fnmatchcase(title, normalised_text(pattern)) for title in others
            )
            patterns += [pattern] if is_exact else map(glob.escape, own)
        return patterns


def _is_number(cell: str) -> bool:
    return bool(numbers.readings(units.split(cell)[0]))


def _is_rated(cell: str) -> bool:
    return _is_number(cell) or canonical(cell) in POSITIVE | NEGATIVE


def _subject(title: str) -> set[str]:
    """`mask_mr_t1` and `mr_t1_path` are about the same image."""
    generic = rf"{titles.MASK}|{titles.FOLDER}"
    return {word for word in titles.words(title).split() if not re.search(generic, word)}


def _list(texts: list[str]) -> items.Array:
    array = tomlkit.item(texts)
    return array.multiline(len(array.as_string()) > MAX_LIST_WIDTH)


def _add(file: TOMLDocument, key: str, value: str | None, note: str, example: str = "column") -> None:
    """Without a value, the key is commented out and shows the example."""
    if value:
        file[key] = tomlkit.string(value).comment(note)
    else:
        file.add(comment(f"{key} = {as_toml(example)} # {note}"))
