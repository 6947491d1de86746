"""Finding the column titles among a table's first rows, and the group titles above them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

from harness.cohort.spreadsheet import numbers
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text

WITHIN_ROWS = 50
MAX_LEVELS = 3
TITLE_COLUMNS = 4
"""How far in from the left the titles of a turned table are looked for."""
_FEATURE_CLASS = re.compile(r"(.*_)?(firstorder|glcm|glrlm|glszm|gldm|ngtdm)(_[a-z0-9]+)?")


def best_row(rows: Iterable[SheetRow], wanted: Sequence[str]) -> tuple[int, int]:
    """How many wanted names the best row holds, and its position.

    With no names to go by, it is the first row that is about as full as the widest.
    """
    first = list(islice(rows, WITHIN_ROWS))
    if wanted:
        scores = [len(set(map(normalised_text, row.cells)).intersection(wanted)) for row in first]
        return (max(scores), scores.index(max(scores))) if scores else (0, 0)
    filled = [sum(map(bool, row.cells)) for row in first]
    start = next((i for i, n in enumerate(filled) if n > 1 and n >= 0.75 * max(filled)), None)
    if start is None:
        return 0, 0
    # No row of a header of several rows need be full.
    for top in range(max(start - MAX_LEVELS, 0), start):
        if filled[top] > 1 and _last_row(first, top, wanted) >= max(top + 1, start - 1):
            return filled[start], top
    return filled[start], start


def read_header(
    rows: Sequence[SheetRow], start: int, wanted: Sequence[str]
) -> tuple[list[str], list[str], Sequence[SheetRow]]:
    """The titles around the row at `start`, the group title above each, and the rows under them.

    `wanted` holds plain names, that of the ids first.
    """
    first, last = start, _last_row(rows, start, wanted)
    while last - first + 1 < MAX_LEVELS and first:
        higher = rows[first - 1]
        if higher.number + 1 < rows[first].number and higher.cells[0] and not any(higher.cells[1:]):
            break  # The table's own title stands apart.
        first -= 1
    levels = rows[first : last + 1]
    # A row higher up gives titles only if it has a wanted one that the rows below lack. It may be any note.
    lacking = set(wanted).difference(normalised_text(cell) for row in rows[start : last + 1] for cell in row.cells)
    top = next((i for i in range(first, start) if lacking.intersection(map(normalised_text, rows[i].cells))), start)
    columns = list(zip_longest(*(row.cells for row in rows[top : last + 1]), fillvalue=""))
    titles = [_title(cells, wanted) for cells in columns]
    ids = next(
        (i for i, title in enumerate(titles) if title and (not wanted or normalised_text(title) == wanted[0])), 0
    )
    above = [_spread(row, len(titles), ids) for row in levels[:-1]]
    groups = [" ".join(row[i] for row in above if row[i] not in ("", title)) for i, title in enumerate(titles)]
    # `AFP` under both `Preoperative` and `Postoperative` needs two names.
    times = Counter(map(normalised_text, titles))
    named = zip(groups, titles, strict=True)
    titles = [
        f"{group} {title}" if group and title and times[normalised_text(title)] > 1 else title for group, title in named
    ]
    return titles, groups, rows[last + 1 :]


def is_turned(rows: Sequence[SheetRow], wanted: Sequence[str], found: int) -> bool:
    """Whether titles run down one of the first columns, where the best row holds only `found` of the wanted."""
    for column in range(TITLE_COLUMNS):
        cells = [normalised_text(row.cells[column]) for row in rows if column < len(row.cells)]
        features = sum(bool(_FEATURE_CLASS.fullmatch(cell)) for cell in cells)
        if len(set(cells).intersection(wanted)) > found or features > max(1, len(cells) / 3):
            return True
    return False


def _last_row(rows: Sequence[SheetRow], top: int, wanted: Sequence[str]) -> int:
    """Of the header that starts at `top`."""
    last = top
    while last + 1 < min(top + MAX_LEVELS, len(rows)) and _continues(rows[top], rows[last + 1], wanted):
        last += 1
    return last


def _continues(upper: SheetRow, lower: SheetRow, wanted: Sequence[str]) -> bool:
    """Whether `lower` belongs to the header: it has no id, and it has titles that `upper` leaves room for."""
    pairs = list(zip_longest(map(normalised_text, upper.cells), map(normalised_text, lower.cells), fillvalue=""))
    under_ids = next((low for up, low in pairs if up and (not wanted or up == wanted[0])), None)
    if under_ids is None or under_ids not in ("", *wanted[:1]) or any(map(numbers.readings, lower.cells)):
        return False
    repeated = {up for up, times in Counter(up for up, _ in pairs).items() if times > 1}
    return any(low and low != up and (not up or up in repeated or low in wanted) for up, low in pairs)


def _title(cells: Sequence[str], wanted: Sequence[str]) -> str:
    """The lowest text, unless the benchmark file names a higher one, as with a unit under `AFP`."""
    upwards = [cell for cell in reversed(cells) if cell]
    return next((cell for cell in upwards if normalised_text(cell) in wanted), upwards[0] if upwards else "")


def _spread(row: SheetRow, width: int, ids: int) -> list[str]:
    """Each text over the columns that it spans: its merged cell's or, in a row without any, up to the next text."""
    spans = {span.start: span.stop for span in row.merged}
    starts = [i for i, cell in enumerate(row.cells[:width]) if cell]
    spread = [""] * width
    if starts and row.cells[starts[0]].endswith((":", "：")):  # a note such as `Source:`, `Pathology department`
        return spread
    for start, following in zip(starts, [*starts[1:], width], strict=False):
        stop = min(spans.get(start, start + 1) if spans else following, width)
        if not start <= ids < stop:  # What stands over the ids is about the whole table.
            spread[start:stop] = [row.cells[start]] * (stop - start)
    return spread
