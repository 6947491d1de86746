"""Finding the column titles among a table's first rows, and the group titles above them.

Throughout, `wanted` holds the normalised titles that the benchmark file names. The first is the title of the patient
ids. `wanted` is empty where there is no benchmark file yet.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text

ROWS_TO_SEARCH = 50
"""The header is looked for among this many of the first rows."""
MAX_HEADER_ROWS = 3
NEARLY_FULL = 0.75
"""A row is about as full as the fullest one if it has this share of its number of cells."""
COLUMNS_TO_SEARCH = 4
"""The titles of a transposed table are looked for in this many of the first columns."""
_FEATURE_TITLE = re.compile(r"(.*_)?(firstorder|glcm|glrlm|glszm|gldm|ngtdm)(_[a-z0-9]+)?")


class HeaderCandidate(NamedTuple):
    """The row that is most like a header."""

    score: int
    """How many wanted titles it holds or, where none are wanted, how many cells. 0 means that no header was found."""
    position: int


class TableHeader(NamedTuple):
    """What the one to three rows of a header say about each column."""

    titles: list[str]
    groups: list[str]
    """For each column, what stands above its title, such as `Postoperative`."""
    last_position: int
    """The position of the header's last row."""


_NO_HEADER = HeaderCandidate(score=0, position=0)


def find_header(rows: Iterable[SheetRow], wanted: Sequence[str]) -> HeaderCandidate:
    """The first row with the most wanted titles or, where none are wanted, the first that is nearly full."""
    first_rows = list(islice(rows, ROWS_TO_SEARCH))
    if not first_rows:
        return _NO_HEADER
    if not wanted:
        return _first_full_row(first_rows)
    scores = [len(_normalised_cells(row).intersection(wanted)) for row in first_rows]
    return HeaderCandidate(max(scores), scores.index(max(scores)))


def read_header(rows: Sequence[SheetRow], start: int, wanted: Sequence[str]) -> TableHeader:
    """Reads the header that includes the row at the position `start`, and perhaps rows above and below it."""
    last = _last_header_row(rows, start, wanted)
    first = _first_header_row(rows, start, last)
    first_with_titles = _first_row_with_titles(rows[: last + 1], first, start, wanted)

    title_rows = [row.cells for row in rows[first_with_titles : last + 1]]
    titles = [_choose_title(cells, wanted) for cells in zip_longest(*title_rows, fillvalue="")]
    groups = _group_titles(rows[first:last], titles, wanted)
    return TableHeader(_with_group_where_repeated(titles, groups), groups, last)


def is_transposed(rows: Sequence[SheetRow], wanted: Sequence[str], header_score: int) -> bool:
    """Whether the titles run down one of the first columns.

    They do if that column has more wanted titles than the best row (`header_score`), or many names of features.
    """
    for column in range(COLUMNS_TO_SEARCH):
        cells = [normalised_text(row.cells[column]) for row in rows if column < len(row.cells)]
        wanted_titles = set(cells).intersection(wanted)
        feature_titles = [cell for cell in cells if _FEATURE_TITLE.fullmatch(cell)]
        if len(wanted_titles) > header_score or len(feature_titles) > max(1, len(cells) / 3):
            return True
    return False


def _normalised_cells(*rows: SheetRow) -> set[str]:
    return {normalised_text(cell) for row in rows for cell in row.cells}


def _id_column(titles: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Finds the column of patient ids among normalised titles. If no titles are wanted, the first title is taken."""
    for position, title in enumerate(titles):
        if title and (not wanted or title == wanted[0]):
            return position
    return None


def _first_full_row(rows: Sequence[SheetRow]) -> HeaderCandidate:
    """Finds the header without known titles: it is the first row that is about as full as the fullest.

    If a header of several rows includes that row, or ends just above it, the top row of that header is given.
    """
    cell_counts = [sum(map(bool, row.cells)) for row in rows]
    enough = NEARLY_FULL * max(cell_counts)
    full_rows = [position for position, count in enumerate(cell_counts) if count > 1 and count >= enough]
    if not full_rows:
        return _NO_HEADER
    first_full = full_rows[0]
    # In a header of several rows, every row may have gaps. So the first full row may already be a patient's.
    for top in range(max(first_full - MAX_HEADER_ROWS, 0), first_full):
        if cell_counts[top] > 1:
            last = _last_header_row(rows, top, wanted=())
            if last > top and last >= first_full - 1:
                return HeaderCandidate(cell_counts[first_full], top)
    return HeaderCandidate(cell_counts[first_full], first_full)


def _last_header_row(rows: Sequence[SheetRow], top: int, wanted: Sequence[str]) -> int:
    """The position of the last row of the header that starts at `top`."""
    last = top
    for row in rows[top + 1 : top + MAX_HEADER_ROWS]:
        if not _continues_header(rows[top], row, wanted):
            break
        last += 1
    return last


def _continues_header(upper: SheetRow, lower: SheetRow, wanted: Sequence[str]) -> bool:
    """Whether `lower` is a further row of the header that starts with `upper`.

    It must hold no patient id and no number. It must also add a title: a wanted one, or one under a cell of `upper`
    that is empty or repeated.
    """
    pairs = list(zip_longest(map(normalised_text, upper.cells), map(normalised_text, lower.cells), fillvalue=""))
    upper_texts = [above for above, _ in pairs]
    id_column = _id_column(upper_texts, wanted)
    if id_column is None:
        return False
    _, under_id_title = pairs[id_column]
    has_id = under_id_title not in ("", *wanted[:1])
    if has_id or any(map(numbers.readings, lower.cells)):
        return False

    counts = Counter(upper_texts)
    for above, below in pairs:
        is_empty_or_repeated = not above or counts[above] > 1
        if below and below != above and (is_empty_or_repeated or below in wanted):
            return True
    return False


def _first_header_row(rows: Sequence[SheetRow], start: int, last: int) -> int:
    """The position of the highest row above `start` that may hold titles of groups."""
    first = start
    while first > 0 and last - first + 1 < MAX_HEADER_ROWS:
        higher = rows[first - 1]
        stands_apart = higher.number + 1 < rows[first].number
        fills_only_first_cell = higher.cells[0] and not any(higher.cells[1:])
        if stands_apart and fills_only_first_cell:  # It is the caption of the whole table.
            break
        first -= 1
    return first


def _first_row_with_titles(rows: Sequence[SheetRow], first: int, start: int, wanted: Sequence[str]) -> int:
    """The position of the highest row that gives titles of columns. `rows` ends with the header.

    A row above `start` may be any note, so it counts only if it has a wanted title that the rows below it lack.
    """
    lacking = set(wanted) - _normalised_cells(*rows[start:])
    for position in range(first, start):
        if lacking & _normalised_cells(rows[position]):
            return position
    return start


def _choose_title(cells: Sequence[str], wanted: Sequence[str]) -> str:
    """A column's title is its lowest header cell, unless the benchmark file names a higher one.

    For example, the file may name `AFP` where the cell under it holds the unit `ng/ml`.
    """
    from_the_bottom = [cell for cell in reversed(cells) if cell]
    for cell in from_the_bottom:
        if normalised_text(cell) in wanted:
            return cell
    return from_the_bottom[0] if from_the_bottom else ""


def _group_titles(upper_rows: Sequence[SheetRow], titles: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """For each column, the texts of the upper rows that span it, other than its own title."""
    id_column = _id_column([normalised_text(title) for title in titles], wanted) or 0
    spread_rows = [_spread_over_columns(row, len(titles), id_column) for row in upper_rows]
    groups = []
    for column, title in enumerate(titles):
        above = [texts[column] for texts in spread_rows if texts[column] not in ("", title)]
        groups.append(" ".join(above))
    return groups


def _spread_over_columns(row: SheetRow, width: int, id_column: int) -> list[str]:
    """Repeats each text of the row in all the columns that it spans.

    A text spans its merged cell. In a row without merged cells, it spans the columns up to the next text.
    """
    spread = [""] * width
    starts = [column for column, cell in enumerate(row.cells[:width]) if cell]
    if starts and row.cells[starts[0]].endswith((":", "：")):  # A note, such as `Source:` `Pathology department`.
        return spread
    end_of_merged = {span.start: span.stop for span in row.merged}
    for start, next_start in pairwise([*starts, width]):
        end = end_of_merged.get(start, start + 1) if row.merged else next_start
        span = range(start, min(end, width))
        if id_column not in span:  # A text above the patient ids is about the whole table, not a group.
            for column in span:
                spread[column] = row.cells[start]
    return spread


def _with_group_where_repeated(titles: Sequence[str], groups: Sequence[str]) -> list[str]:
    """Puts the group before each repeated title: `AFP` under `Preoperative` and `Postoperative` needs two names."""
    counts = Counter(map(normalised_text, titles))
    distinct_titles = []
    for title, group in zip(titles, groups, strict=True):
        if title and group and counts[normalised_text(title)] > 1:
            distinct_titles.append(f"{group} {title}")
        else:
            distinct_titles.append(title)
    return distinct_titles
