"""Columns whose titles say that they were filled in after surgery."""

from collections.abc import Iterable, Iterator

from harness.cohort import titles
from harness.cohort.column import Column
from harness.doubts import Doubt, Kind

POSTOPERATIVE = Kind(
    "postoperative", "a column's title says that it is known only after surgery", stops=True, about_timing=True
)
MAYBE_POSTOPERATIVE = Kind(
    "maybe postoperative", "a column's title suggests that it may be known only after surgery", about_timing=True
)


def timing_doubts(columns: Iterable[Column]) -> Iterator[Doubt]:
    for column in columns:
        # The table's own spelling tells `pT` from `PT`.
        title, group = column.table.header[column.index], column.table.groups[column.index]
        if found := titles.postoperative(title, group):
            under = f" under {group!r}" if group else ""
            what = f"{column.table.path}: the column {column.name!r}{under} looks postoperative ({found.why})"
            if found.certain:
                message = f"{what}, and would give the label away; take it out of `clinical` or `features`"
            else:
                message = f"{what}; if it is not known before surgery, take it out of `clinical` or `features`"
            yield Doubt(POSTOPERATIVE if found.certain else MAYBE_POSTOPERATIVE, message, column=column.name)
