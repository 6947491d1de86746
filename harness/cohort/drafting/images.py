"""Guesses which columns of files are images and masks, and which mask belongs to which image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.cohort.columns import titles

UNKNOWN_MODALITY = "CT_OR_MR"
"""The start of an image's name if its modality was not guessed. `check` refuses it, so the user must choose."""
MODALITIES = {"pet": r"\bpet\b", "ct": r"\b(ce)?ct\b", "mr": r"\b(mri?|t[12]\w*|adc|dwi|hbp|hepatobiliary)\b|肝胆"}
PHASES = {
    "hepatobiliary": r"hepatobiliary|\bhbp\b|肝胆",
    "arterial": r"arter|\b(art|ap)\b|动脉",
    "portal": r"portal|venous|\b(pvp?|vp)\b|门脉|静脉",
    "delayed": r"delay|equilib|\bdp\b|延迟",
    "adc": r"\badc\b",
    "dwi": r"\bdwi\b",
    "t2": r"\bt2",
    "t1": r"\bt1",
    "plain": r"plain|native|unenhanced|(non|pre) ?contrast|\bpre\b|平扫",
}


@dataclass(frozen=True)
class GuessedImages:
    """The titles of the columns of images and masks."""

    columns: Mapping[str, str]
    """By the name that is guessed for an image, its column."""
    own_masks: Mapping[str, str]
    """By image name, the column of a mask that belongs to that image alone."""
    shared_masks: Sequence[str]
    """The other columns of masks."""
    reference: str | None
    """The name of the image that the shared mask was drawn on, if the mask's title says so."""

    @property
    def mask(self) -> str | None:
        return self.shared_masks[0] if self.shared_masks else None

    @property
    def second_mask(self) -> str | None:
        """A further shared mask whose title points to a second reader."""
        return next((title for title in self.shared_masks[1:] if titles.suggests(title, titles.SECOND_READER)), None)

    @property
    def unused_masks(self) -> list[str]:
        return [title for title in self.shared_masks[1:] if title != self.second_mask]

    @property
    def needs_reference(self) -> bool:
        """Whether several images share a mask."""
        return bool(self.shared_masks) and len(self.columns) - len(self.own_masks) > 1


def guess_images(file_titles: Sequence[str], cells: Mapping[str, Sequence[str]]) -> GuessedImages | None:
    """Sorts the columns of files into images and masks, given each title's filled cells. None if none is an image."""
    masks = [title for title in file_titles if titles.suggests(title, titles.MASK)]
    columns: dict[str, str] = {}
    for title in file_titles:
        if title not in masks:
            name = _image_name(title, example_path=cells[title][0])
            if name in columns:
                name = f"{name}_{len(columns) + 1}"
            columns[name] = title
    if not columns:
        return None

    mask_of_image = {}
    for mask in masks:
        for name, title in columns.items():
            if _image_words(mask) == _image_words(title):
                mask_of_image[name] = mask
    if len(masks) == 1:  # The only mask serves all images, even if its title names one.
        return GuessedImages(columns, own_masks={}, shared_masks=masks, reference=next(iter(mask_of_image), None))
    shared_masks = [mask for mask in masks if mask not in mask_of_image.values()]
    return GuessedImages(columns, own_masks=mask_of_image, shared_masks=shared_masks, reference=None)


def _image_name(title: str, example_path: str) -> str:
    """A name for [images], such as `ct_arterial`."""
    modality = _first_match(MODALITIES, title) or _first_match(MODALITIES, example_path) or UNKNOWN_MODALITY
    phase = _first_match(PHASES, title)
    if modality == "mr" and phase == "plain":
        return "mr_t1"
    return f"{modality}_{phase}" if phase else modality


def _first_match(pattern_by_name: Mapping[str, str], text: str) -> str | None:
    """The name of the first pattern that the text's words fit."""
    return next((name for name, pattern in pattern_by_name.items() if titles.suggests(text, pattern)), None)


def _image_words(title: str) -> set[str]:
    """The words that say which image a column is about: `mask_mr_t1` and `mr_t1_path` have the same."""
    general_word = f"{titles.MASK}|{titles.FOLDER}"
    return {word for word in titles.words(title).split() if not re.search(general_word, word)}
