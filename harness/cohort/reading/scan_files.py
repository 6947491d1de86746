"""The files of a row's images and masks, and which volume or segment in each is meant."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.cohort.benchmark import ValueOrColumn, is_count
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.paths import locate
from harness.cohort.model import ImageSource, MaskSource
from harness.cohort.reading.named_cells import NamedCells
from harness.cohort.spreadsheet.rows import SheetRow
from harness.imaging.formats.sources import VolumeSelector
from harness.problems import Problem

NOT_A_COUNT = "not a count"


def image_sources(cells: NamedCells, row: SheetRow) -> dict[str, ImageSource]:
    """The row's images, by name."""
    images = {}
    for name, columns in cells.benchmark.images.items():
        selector = VolumeSelector(
            modality=name.partition("_")[0],
            series=_chosen_text(cells, row, columns.series),
            phase=_chosen_count(cells, row, columns.phase),
            echo=_chosen_count(cells, row, columns.echo),
        )
        images[name] = ImageSource(_path(cells, row, columns.image), selector)
    return images


def mask_sources(cells: NamedCells, row: SheetRow, images: dict[str, ImageSource]) -> dict[str, MaskSource]:
    """The mask of each of the row's images. There are none unless the row has all of its masks."""
    benchmark = cells.benchmark
    if not benchmark.mask_columns or not all(cells.filled_text(row, column) for column in benchmark.mask_columns):
        return {}
    masks = {}
    for name, columns in benchmark.images.items():
        drawn_on = name if columns.mask else str(benchmark.shared_mask_image)
        masks[name] = MaskSource(
            path=_path(cells, row, columns.mask or benchmark.mask),
            segment=_chosen_text(cells, row, columns.segment or benchmark.segment),
            drawn_on=images[drawn_on],
        )
    return masks


def second_mask_sources(cells: NamedCells, row: SheetRow, masks: dict[str, MaskSource]) -> dict[str, MaskSource]:
    """The second reader's mask of each of the row's images. There are none unless the row has all of them."""
    second_masks = {}
    for name, mask in masks.items():
        column = cells.benchmark.second_mask_of(name)
        if not cells.filled_text(row, column):
            return {}
        second_masks[name] = replace(mask, path=_path(cells, row, column))
    return second_masks


def count_problems(cells: NamedCells, rows: Sequence[SheetRow]) -> Iterator[Problem]:
    """One problem for each cell that should give the number of a phase or an echo, and does not."""
    choices = [choice for columns in cells.benchmark.images.values() for choice in (columns.phase, columns.echo)]
    for row in rows:
        for choice in choices:
            text = _chosen_text(cells, row, choice)
            if choice and choice.column and text and not is_count(text):
                yield cells.problem(NOT_A_COUNT, row, choice.column, f"{text!r} is not a number counted from 1")


def _chosen_text(cells: NamedCells, row: SheetRow, choice: ValueOrColumn | None) -> str | None:
    """The value that the benchmark file gives for all rows, or else that of this row's cell. `2.0` becomes `2`."""
    if not choice:
        return None
    if not choice.column:
        return choice.value
    text = cells.filled_text(row, choice.column)
    if canonical(text).isdecimal():
        return canonical(text)
    return text or None


def _chosen_count(cells: NamedCells, row: SheetRow, choice: ValueOrColumn | None) -> int | None:
    """The number of a phase or an echo, counted from 1. None if it is not given, or is not such a number."""
    text = _chosen_text(cells, row, choice)
    return int(text) if text and is_count(text) else None


def _path(cells: NamedCells, row: SheetRow, column: str | None) -> Path:
    return locate(cells.text(row, column), cells.table.path.parent)
