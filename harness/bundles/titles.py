"""What a bundle keeps of its benchmark file, so that it can read a table of new patients."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Any

from harness.cohort.benchmark import EVERY_COLUMN
from harness.cohort.columns.categories import canonical
from harness.cohort.columns.missing_codes import USUAL_CODE
from harness.cohort.columns.roles import named_columns
from harness.cohort.model import Cohort
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import read_table
from harness.events import warn
from harness.privacy import LEAST_PATIENTS, shared_texts
from harness.wording import some_of

STOCK_PHRASE = re.compile(
    r"[\W_]*((not|no)[ _-]?(done|known|available|applicable|measured|recorded|reported|tested|assessed|data|value)"
    r"|unknown|unk|missing|none|pending|n\W?[adkr]|x+|未知|不详|未查|未测|无)?[\W_]*"
)
PLAIN_NUMBER = re.compile(r"-?(\d0*|(\d)\2+)")
"""Such as 0, 1000 or 5555."""
LAST_FORMAT_WITH_EVERY_CODE = 2


def titles_of(cohort: Cohort, columns: Collection[str], *, with_images: bool) -> dict[str, Any]:
    """For a model that uses these `columns`. Nothing in it is about one patient."""
    benchmark = cohort.benchmark
    keys = {"patient", "lesion", "site"}
    if with_images:
        keys |= {"mask", "masks", "segment", "reference", "images"}
    kept = benchmark.without_second_masks().model_dump(include=keys, exclude_none=True)
    used = set(map(normalised_text, columns))
    codes = {
        pattern: listed
        for pattern, listed in benchmark.missing_codes.items()
        if pattern == EVERY_COLUMN or any(_is_meant(title, pattern) for title in used)
    }
    shareable = {pattern: _shareable_codes(cohort, pattern, listed) for pattern, listed in codes.items()}
    if private := [repr(code) for pattern in codes for code in codes[pattern] if code not in shareable[pattern]]:
        warn(
            f"The bundle does not keep {some_of(private)} from `missing`, since fewer than {LEAST_PATIENTS} patients "
            "have that text. Leave such cells empty in a table of new patients.",
        )
    return kept | {"missing": shareable, "accept": [item for item in benchmark.accept if normalised_text(item) in used]}


def with_stock_codes_only(titles: dict[str, Any]) -> dict[str, Any]:
    """For a bundle of a release that kept every text under `missing`, whoever it came from."""
    codes = {pattern: list(filter(_is_stock_code, listed)) for pattern, listed in titles.get("missing", {}).items()}
    return titles | {"missing": codes} if codes else titles


def _is_meant(title: str, pattern: str) -> bool:
    return normalised_text(title) == normalised_text(pattern) or fnmatchcase(
        normalised_text(title), normalised_text(pattern)
    )


def _is_stock_code(code: str) -> bool:
    """Any table may have these, so they say nothing about a patient."""
    return any(form.fullmatch(canonical(code)) for form in (USUAL_CODE, PLAIN_NUMBER, STOCK_PHRASE))


def _shareable_codes(cohort: Cohort, pattern: str, codes: list[str]) -> list[str]:
    """Any other code may have been copied from one patient's cell, even if that cell has since been corrected."""
    if all(map(_is_stock_code, codes)):
        return codes
    shared = _shared_among(set(map(canonical, codes)), cohort, pattern)
    return [code for code in codes if _is_stock_code(code) or canonical(code) in shared]


def _shared_among(texts: set[str], cohort: Cohort, pattern: str) -> list[str]:
    """The cohort no longer has the cells that count as empty, so the table is read again."""
    benchmark = cohort.benchmark
    table = read_table(cohort.table, named_columns(benchmark, labelled=True), benchmark.sheet, benchmark.encoding)
    ids = table.column(benchmark.patient)
    positions = [position for position, title in enumerate(table.header) if title and _is_meant(title, pattern)]
    by_patient: dict[str, set[str]] = {}
    for row in table.rows:
        cells = {canonical(row.cells[position]) for position in positions}
        by_patient.setdefault(row.cells[ids], set()).update(cells & texts)
    return shared_texts(text for found in by_patient.values() for text in found)
