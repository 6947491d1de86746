"""Columns whose titles say that they were not known before surgery."""

from collections.abc import Iterator

from harness.cohort.benchmark import Benchmark
from harness.cohort.columns import titles
from harness.cohort.columns.column import Column
from harness.cohort.columns.roles import remedies_to_drop
from harness.doubts import Doubt, DoubtKind

POSTOPERATIVE = DoubtKind(
    "postoperative", "a column's title says that it is known only after surgery", stops=True, about_timing=True
)
MAYBE_POSTOPERATIVE = DoubtKind(
    "maybe postoperative", "a column's title suggests that it may be known only after surgery", about_timing=True
)


def timing_doubts(benchmark: Benchmark, column: Column) -> Iterator[Doubt]:
    """Doubts a column whose title, or the title of whose group, looks postoperative."""
    # The title is taken as the table spells it, since `pT` is a pathological stage and `PT` the prothrombin time.
    hint = titles.postoperative_hint(column.title, column.group)
    if not hint:
        return
    under_group = f" under {column.group!r}" if column.group else ""
    finding = f"{column.table.path}: the column {column.name!r}{under_group} looks postoperative ({hint.reason})"
    if hint.is_certain:
        kind = POSTOPERATIVE
        message = f"{finding}, and would give the label away; take it out of the benchmark file"
    else:
        kind = MAYBE_POSTOPERATIVE
        message = f"{finding}; if it is not known before surgery, take it out of the benchmark file"
    yield Doubt(kind, message, column=column.name, remedies=remedies_to_drop(benchmark, column.name))
