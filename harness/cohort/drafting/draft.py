"""A first benchmark file, guessed from a table's columns and commented for its user to correct."""

import fnmatch
import glob
import re
from collections.abc import Iterable, Sequence

import tomlkit
from tomlkit import TOMLDocument, comment, items, nl

from harness.cohort.benchmark import as_toml
from harness.cohort.columns import coding, titles
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.yes_no import MVI_WORDS
from harness.cohort.drafting.images import UNKNOWN_MODALITY, GuessedImages, guess_images
from harness.cohort.drafting.roles import GuessedRoles
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet

HEADING = "A draft, guessed from the table's columns. Read every line, correct it, then run `mvi-zoo check`."
PLACEHOLDER = "CHOOSE A COLUMN"
MAX_LIST_WIDTH = 81
"""A list of more characters than this is written with one line for each item."""
MAX_SCORE_NAME_LENGTH = 50


class Draft:
    """The guesses about a table's columns, and the benchmark file that states them."""

    def __init__(self, table: Spreadsheet) -> None:
        self._table = table
        self._roles = GuessedRoles(table)
        self.patient = self._roles.patient
        self.label = self._roles.label
        self.survival = self._roles.survival
        self.left_out = dict(self._roles.left_out)
        """By title, why a column is not used. Calling `text()` may add to it."""
        self.open_questions = [*(doubt.message for doubt in table.doubts), *self._roles.questions]
        """What the user must decide or check. Calling `text()` may add to it."""

    def text(self, name: str, table_path: str, encoding: str | None = None) -> str:
        """The benchmark file, as TOML."""
        document = tomlkit.document()
        document.add(comment(HEADING))
        keys = {"name": name, "table": table_path, "sheet": self._table.sheet, "encoding": encoding}
        document.update({key: value for key, value in keys.items() if value})
        for doubt in self._table.doubts:
            on_one_line = as_toml(doubt.message)[1:-1]  # Without the quotation marks.
            document.add(comment(on_one_line))

        self._add_single_columns(document)
        images = guess_images(self._roles.files, self._roles.cells)
        if images:
            self._add_mask_keys(document, images)
        self._add_value_columns(document)

        document["label"] = self._label_table()
        if images:
            document["images"] = _images_table(images)
        if self._roles.ratings:
            document["scores"] = _scores_table(self._roles.ratings)
        if self.survival:
            document.add(nl())
            document["survival"] = _survival_tables(self.survival)
        return document.as_string()

    def _add_single_columns(self, document: TOMLDocument) -> None:
        """Adds the outcome's name, and the keys that name one column each."""
        roles = self._roles
        _add_key(document, "outcome", "MVI", "what the label means; the leaderboard shows it")
        document["patient"] = self._title_or_placeholder(self.patient, "patient", "the patient ids")
        _add_key(document, "lesion", roles.lesion, "for several rows a patient")
        _add_key(document, "site", roles.site, "the hospital or scanner; folds are balanced by it")
        _add_key(document, "size", roles.size, "the tumour's diameter or volume; without it, the mask's volume is used")

    def _add_mask_keys(self, document: TOMLDocument, images: GuessedImages) -> None:
        """Adds the keys that go with [images] but stand above it, such as `mask`."""
        if any(name.startswith(UNKNOWN_MODALITY) for name in images.columns):
            self.open_questions.append(f"Under [images], replace {UNKNOWN_MODALITY} with ct, mr or pet.")
        _add_key(document, "mask", images.mask, "the lesion's outline")
        if images.second_mask:
            _add_key(document, "second_mask", images.second_mask, "a second reader's outline of the same lesion")
        self.left_out |= dict.fromkeys(images.unused_masks, "a second mask for the same images")
        if images.needs_reference:
            note = "the name, under [images], of the image it was drawn on"
            _add_key(document, "reference", images.reference, note, example="")
            if not images.reference:
                self.open_questions.append("Set `reference` to the image that the mask was drawn on.")
        _add_key(document, "segment", None, "where a mask holds several structures", example="Tumor")

    def _add_value_columns(self, document: TOMLDocument) -> None:
        """Adds the columns that reach a method, and a comment on those that are left out."""
        roles = self._roles
        document.add(nl())
        document.add(comment("Only these columns reach a method. Keep those that are known before surgery."))
        document["clinical"] = _toml_list(roles.clinical)
        if roles.features:
            document["features"] = _toml_list(_feature_patterns(roles.features, roles.cells))
        if roles.missing:
            document["missing"] = _toml_list(sorted(roles.missing)).comment("cells that count as empty")
        if self.left_out:
            reasons = [f"  {as_toml(title)}: {reason}" for title, reason in self.left_out.items()]
            document.add(nl())
            document.add(comment("\n".join(["Left out:", *reasons])))

    def _label_table(self) -> items.Table:
        """The [label] table. Values are put into a class only where their meaning is sure."""
        table = tomlkit.table()
        table["column"] = self._title_or_placeholder(self.label, "column", "the label")
        cells = self._roles.cells[self.label] if self.label else []
        spelling_of = {canonical(cell): str(cell) for cell in cells}
        counts_from_one = "2" in spelling_of and "0" not in spelling_of  # Then 1 can mean either class.
        if counts_from_one or not coding.one_is_positive(self.label or ""):
            positive = []
            negative = []
        else:
            positive = sorted(cell for text, cell in spelling_of.items() if text in MVI_WORDS.yes)
            negative = sorted(cell for text, cell in spelling_of.items() if text in MVI_WORDS.no)
        table["positive"] = _toml_list(positive)
        table["negative"] = _toml_list(negative)
        table["exclude"] = _toml_list([]).comment("values whose patients are left out; an empty label always is")

        if undecided := sorted(set(spelling_of.values()) - {*positive, *negative}):
            listed = ", ".join(map(as_toml, undecided))
            question = f"Put each of the labels {listed} under `positive`, `negative` or `exclude`."
            self.open_questions.append(question)
            table.add(comment(question))
        return table

    def _title_or_placeholder(self, title: str | None, key: str, content: str) -> str:
        """The value of a required key. Where no column was guessed, the user is asked for one."""
        if title:
            return title
        self.open_questions.append(f"Set `{key}` to the column with {content}.")
        return PLACEHOLDER


def _images_table(images: GuessedImages) -> items.Table:
    table = tomlkit.table()
    table.comment("name = column; where a DICOM folder holds several series, write for example")
    table.add(comment('ct_arterial = { image = "folder", series = "*arterial*" }'))
    for name, title in images.columns.items():
        if name in images.own_masks:
            table[name] = tomlkit.inline_table().add("image", title).add("mask", images.own_masks[name])
        else:
            table[name] = title
    return table


def _scores_table(rating_titles: Sequence[str]) -> items.Table:
    table = tomlkit.table()
    table.comment("readers' ratings, which become rows of the leaderboard; higher must mean positive")
    for number, title in enumerate(rating_titles, start=1):
        name = titles.words(title).replace(" ", "_")[:MAX_SCORE_NAME_LENGTH]
        if name in table:
            name = f"{name}_{number}"
        table[name] = title
    return table


def _survival_tables(endpoints: Sequence[tuple[str, str]]) -> items.AoT:
    tables = tomlkit.aot()
    for time, event in endpoints:
        table = tomlkit.table().add("time", time).add("event", event)
        tables.append(table.comment("for the report; no method sees it"))
    return tables


def _feature_patterns(features: Sequence[str], all_titles: Iterable[str]) -> list[str]:
    """A pattern such as `original_*` for each prefix of several features, unless it would match other columns too."""
    features_by_pattern: dict[str, list[str]] = {}
    for title in features:
        prefix = re.split(r"(?<=[_-])", title)[0]  # Up to and with the first underscore or hyphen.
        features_by_pattern.setdefault(f"{glob.escape(prefix)}*", []).append(title)

    other_titles = [normalised_text(title) for title in set(all_titles).difference(features)]
    patterns = []
    for pattern, matching_features in features_by_pattern.items():
        matches_others = any(fnmatch.fnmatchcase(title, normalised_text(pattern)) for title in other_titles)
        if len(matching_features) > 1 and not matches_others:
            patterns.append(pattern)
        else:
            patterns += [glob.escape(title) for title in matching_features]
    return patterns


def _toml_list(texts: list[str]) -> items.Array:
    array = tomlkit.item(texts)
    return array.multiline(len(array.as_string()) > MAX_LIST_WIDTH)


def _add_key(document: TOMLDocument, key: str, value: str | None, note: str, example: str = "column") -> None:
    """Adds a key with a note beside it. Without a value, the key is commented out and shows the example."""
    if value:
        document[key] = tomlkit.string(value).comment(note)
    else:
        document.add(comment(f"{key} = {as_toml(example)} # {note}"))
