"""A data frame, written as a table in which each of its rows has a known place."""

import csv
import re
from collections.abc import Collection, Hashable
from pathlib import Path

import pandas as pd

from harness.bundles.config import ModelInputs
from harness.cohort.spreadsheet.rows import normalised_text

NO_TITLE = re.compile(r"Unnamed: \d+_level_\d+|nan|")
"""What pandas makes of an empty cell in a header of several rows."""


def write_frame(frame: pd.DataFrame, inputs: ModelInputs, path: Path) -> range:
    """With a column of ids, and with paths that hold wherever the table lies. Returns the numbers of its rows."""
    id_title = inputs.titles.get("patient", "patient")
    lesion_title = inputs.titles.get("lesion", id_title)
    images = inputs.titles.get("images", {}).values()
    file_titles = [inputs.titles.get("mask"), *(image.get(key) for image in images for key in ("image", "mask"))]
    files = {normalised_text(title) for title in file_titles if title}
    wanted = files | set(map(normalised_text, (id_title, lesion_title, *inputs.columns)))

    headings = [_heading(label, wanted) for label in frame.columns]
    body = frame.set_axis(range(len(headings)), axis="columns").reset_index(drop=True)
    for level, name in enumerate(frame.index.names):
        group, title = _heading(name, wanted)
        if normalised_text(title) in wanted and normalised_text(title) not in [
            normalised_text(known) for _, known in headings
        ]:
            body[len(headings)] = frame.index.get_level_values(level).to_numpy()
            headings.append((group, title))
    titles = [normalised_text(title) for _, title in headings]
    if normalised_text(id_title) not in titles:  # Each row is a patient.
        body = body.drop(
            columns=[position for position, title in enumerate(titles) if title == normalised_text(lesion_title)]
        )
        body.insert(0, len(headings), [f"row {position}" for position in range(len(body))])
        headings.append(("", id_title))
    for position in (position for position, title in enumerate(titles) if title in files):
        body[position] = body[position].map(_absolute, "ignore")

    groups = [headings[position][0] for position in body.columns]
    header = [[headings[position][1] for position in body.columns]]
    if any(groups):
        header.insert(0, groups)
    with path.open("w", encoding="utf-8", newline="") as file:
        # With this line ending, both of its characters are quoted in a cell, and no cell can begin a new row.
        csv.writer(file, lineterminator="\r\n").writerows(header)
        body.to_csv(file, header=False, index=False, lineterminator="\r\n")
    return range(len(header) + 1, len(header) + 1 + len(body))


def _heading(label: Hashable, wanted: Collection[str]) -> tuple[str, str]:
    """A column's group, such as `Preoperative`, and its title. Of several levels, the title is the one that fits."""
    if not isinstance(label, tuple):
        return "", "" if label is None else str(label)
    levels = [text for text in map(str, label) if not NO_TITLE.fullmatch(text)]
    fitting = [text for text in levels if normalised_text(text) in wanted]
    title = (fitting or levels or [""])[-1]
    return " ".join(text for text in levels if text != title), title


def _absolute(cell: object) -> Path | str:
    text = str(cell).strip()
    return Path(text).expanduser().absolute() if text else ""
