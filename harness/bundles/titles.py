"""What a bundle keeps of its benchmark file, so that it can read a table of new patients."""

import re
from collections import defaultdict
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

KEYS_OF_EVERY_TABLE = {"patient", "lesion", "site"}
KEYS_OF_IMAGES = {"mask", "masks", "segment", "reference", "images"}

STOCK_PHRASE = re.compile(
    r"[\W_]*((not|no)[ _-]?(done|known|available|applicable|measured|recorded|reported|tested|assessed|data|value)"
    r"|unknown|unk|missing|none|pending|n\W?[adkr]|x+|未知|不详|未查|未测|无)?[\W_]*"
)
"""The usual ways to write that there is no value, such as `not done` or `n/a`."""
PLAIN_NUMBER = re.compile(r"-?(\d0*|(\d)\2+)")
"""A number that is one digit followed by zeros, or one digit repeated, such as 0, 1000 or 5555."""
LAST_FORMAT_WITH_EVERY_CODE = 2
"""Up to this format, a bundle kept every text under `missing`, even one from a single patient's cell."""


def titles_of(cohort: Cohort, columns: Collection[str], *, with_images: bool) -> dict[str, Any]:
    """The keys of the benchmark file that a model of these `columns` needs. Nothing in them is about one patient."""
    benchmark = cohort.benchmark
    keys = KEYS_OF_EVERY_TABLE | KEYS_OF_IMAGES if with_images else KEYS_OF_EVERY_TABLE
    titles = benchmark.without_second_masks().model_dump(include=keys, exclude_none=True)
    titles["missing"] = _shareable_missing_codes(cohort, columns)
    # Only a bare title is kept, since any other item under `accept` may name a patient.
    normalised_columns = {normalised_text(column) for column in columns}
    titles["accept"] = [item for item in benchmark.accept if normalised_text(item) in normalised_columns]
    return titles


def with_stock_codes_only(titles: dict[str, Any]) -> dict[str, Any]:
    """An earlier release's `titles`, without the texts under `missing` that may come from one patient's cell."""
    if not titles.get("missing"):
        return titles
    stock_codes = {}
    for pattern, codes in titles["missing"].items():
        stock_codes[pattern] = [code for code in codes if _is_stock_code(code)]
    return titles | {"missing": stock_codes}


def _shareable_missing_codes(cohort: Cohort, columns: Collection[str]) -> dict[str, list[str]]:
    """The benchmark's `missing` for these columns, by the pattern of titles that each list is for."""
    shareable = {}
    withheld = []
    for pattern, codes in cohort.benchmark.missing_codes.items():
        if pattern == EVERY_COLUMN or any(_title_matches(column, pattern) for column in columns):
            shareable[pattern] = _shareable_codes(cohort, pattern, codes)
            withheld += [repr(code) for code in codes if code not in shareable[pattern]]
    if withheld:
        warn(
            f"The bundle does not keep {some_of(withheld)} from `missing`, since fewer than {LEAST_PATIENTS} patients "
            "have that text. Leave such cells empty in a table of new patients.",
        )
    return shareable


def _title_matches(title: str, pattern: str) -> bool:
    """Whether the title equals the pattern or fits it as a glob. As a glob, `Size [cm]` would not fit itself."""
    title = normalised_text(title)
    pattern = normalised_text(pattern)
    return title == pattern or fnmatchcase(title, pattern)


def _is_stock_code(code: str) -> bool:
    """Whether the code is a standard one, such as `999` or `not done`, which says nothing about a patient."""
    return any(form.fullmatch(canonical(code)) for form in (USUAL_CODE, PLAIN_NUMBER, STOCK_PHRASE))


def _shareable_codes(cohort: Cohort, pattern: str, codes: list[str]) -> list[str]:
    """The stock codes, and those that enough patients have.

    Any other may have been copied from one patient's cell, even if that cell has since been corrected.
    """
    if all(_is_stock_code(code) for code in codes):
        return codes
    common_codes = _codes_that_patients_share({canonical(code) for code in codes}, cohort, pattern)
    return [code for code in codes if _is_stock_code(code) or canonical(code) in common_codes]


def _codes_that_patients_share(codes: set[str], cohort: Cohort, pattern: str) -> list[str]:
    """The `codes` that enough patients have in the columns that match `pattern`.

    The cohort no longer has the cells that count as empty, so the table is read again.
    """
    benchmark = cohort.benchmark
    table = read_table(cohort.table, named_columns(benchmark, labelled=True), benchmark.sheet, benchmark.encoding)
    id_position = table.column(benchmark.patient)
    positions = [position for position, title in enumerate(table.header) if title and _title_matches(title, pattern)]
    codes_by_patient: dict[str, set[str]] = defaultdict(set)
    for row in table.rows:
        cells = {canonical(row.cells[position]) for position in positions}
        codes_by_patient[row.cells[id_position]] |= cells & codes
    return shared_texts(code for patient_codes in codes_by_patient.values() for code in patient_codes)
