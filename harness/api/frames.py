"""Writes a data frame as a table, so that it is read by the same rules as a file. Rows keep their positions."""

import csv
import re
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from harness.bundles.config import ModelInputs
from harness.cohort.spreadsheet.rows import normalised_text

NO_TITLE = re.compile(r"Unnamed: \d+_level_\d+|nan|")
"""What pandas makes of an empty cell in a header of several rows."""
LINE_ENDING = "\r\n"
"""With this line ending, the CSV writer quotes a cell that holds either character, so no cell can begin a new row."""


class _FrameColumn(NamedTuple):
    group: str
    """The heading above the column's title, such as `Preoperative`."""
    title: str
    cells: pd.Series

    def is_titled(self, title: str) -> bool:
        return normalised_text(self.title) == normalised_text(title)


def write_frame(frame: pd.DataFrame, inputs: ModelInputs, path: Path, working_folder: Path = Path()) -> range:
    """Writes the frame as a CSV file for a model with these `inputs`, and returns the numbers of its rows there.

    The file always has a column of ids. Paths of images are made absolute, since the file lies in another folder.
    """
    id_title = inputs.titles.get("patient", "patient")
    lesion_title = inputs.titles.get("lesion", id_title)
    path_titles = _path_titles(inputs)
    wanted_titles = {normalised_text(title) for title in (id_title, lesion_title, *path_titles, *inputs.columns)}

    columns = _columns_of(frame, wanted_titles)
    if not any(column.is_titled(id_title) for column in columns):
        # Each row is then a patient, and so there are no lesions to tell apart.
        ids = pd.Series([f"row {position}" for position in range(len(frame))])
        columns = [
            _FrameColumn("", id_title, ids),
            *(column for column in columns if not column.is_titled(lesion_title)),
        ]
    for position, column in enumerate(columns):
        if any(column.is_titled(title) for title in path_titles):
            paths = column.cells.map(lambda cell: _absolute_path(cell, working_folder), na_action="ignore")
            columns[position] = column._replace(cells=paths)

    header_rows = _write_csv(columns, path)
    return range(header_rows + 1, header_rows + 1 + len(frame))


def _path_titles(inputs: ModelInputs) -> list[str]:
    """The titles of the columns that hold the paths of images and masks."""
    titles = [inputs.titles.get("mask")]
    for image_columns in inputs.titles.get("images", {}).values():
        titles += [image_columns.get("image"), image_columns.get("mask")]
    return [title for title in titles if title]


def _columns_of(frame: pd.DataFrame, wanted_titles: Collection[str]) -> list[_FrameColumn]:
    """The frame's columns, and each level of its index that the model needs and no column holds."""
    columns = []
    for label, cells in frame.reset_index(drop=True).items():
        group, title = _group_and_title(label, wanted_titles)
        columns.append(_FrameColumn(group, title, cells))
    for level, label in enumerate(frame.index.names):
        group, title = _group_and_title(label, wanted_titles)
        is_a_column_too = any(column.is_titled(title) for column in columns)
        if normalised_text(title) in wanted_titles and not is_a_column_too:
            cells = pd.Series(frame.index.get_level_values(level).to_numpy())
            columns.append(_FrameColumn(group, title, cells))
    return columns


def _group_and_title(label: Hashable, wanted_titles: Collection[str]) -> tuple[str, str]:
    """Splits a pandas column label into a group and a title.

    If the label has several levels, the title is the last level that the model knows, or else the last of all. The
    other levels form the group.
    """
    if label is None:
        return "", ""
    if not isinstance(label, tuple):
        return "", str(label)
    levels = [str(level) for level in label if not NO_TITLE.fullmatch(str(level))]
    if not levels:
        return "", ""
    wanted_levels = [level for level in levels if normalised_text(level) in wanted_titles]
    title = wanted_levels[-1] if wanted_levels else levels[-1]
    group = " ".join(level for level in levels if level != title)
    return group, title


def _absolute_path(cell: object, working_folder: Path) -> Path | str:
    text = str(cell).strip()
    if not text:
        return ""
    return (working_folder / Path(text).expanduser()).absolute()


def _write_csv(columns: Sequence[_FrameColumn], path: Path) -> int:
    """Writes the columns under their titles and groups, and returns how many rows that header has."""
    header = [[column.title for column in columns]]
    if any(column.group for column in columns):
        header.insert(0, [column.group for column in columns])
    body = pd.DataFrame({position: column.cells for position, column in enumerate(columns)})
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator=LINE_ENDING).writerows(header)
        body.to_csv(file, header=False, index=False, lineterminator=LINE_ENDING)
    return len(header)
