"""Which rows of a table do not become lesions, and why."""

from collections.abc import Iterator, Mapping, Sequence

from harness.cohort.model import TableRow
from harness.cohort.reading.named_cells import NamedCells
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.config import did_you_mean
from harness.problems import Action, Problem, Remedy

UNKNOWN_PATIENT = "unknown patient"

SUMMARY_WORDS = ("total", "totals", "grand total", "sum", "mean", "average", "median", "合计", "总计", "平均")

# Reasons for leaving a patient out.
LISTED = "listed under exclude_patients"
WITHOUT_FILES = "without an image or mask"


def rows_above_totals(cells: NamedCells) -> list[SheetRow]:
    """The table's rows, without the summary rows at the bottom, such as `Total` or `Mean`."""
    rows = list(cells.table.rows)
    while len(rows) > 1 and _is_summary_row(cells, rows[-1]):
        rows.pop()
    return rows


def drop_listed_patients(cells: NamedCells, rows: Sequence[SheetRow]) -> tuple[list[SheetRow], list[str]]:
    """The rows without the patients under `exclude_patients`, and the id of each patient who was dropped."""
    listed = set(map(normalised_text, cells.benchmark.exclude_patients))
    kept_rows = []
    dropped_ids = {}
    for row in rows:
        patient = cells.patient(row)
        if patient and normalised_text(patient) in listed:
            dropped_ids[normalised_text(patient)] = patient
        else:
            kept_rows.append(row)
    return kept_rows, list(dropped_ids.values())


def unknown_patient_problems(cells: NamedCells, rows: Sequence[SheetRow]) -> Iterator[Problem]:
    """One problem for each id under `exclude_patients` that none of these rows has."""
    id_by_normalised = {normalised_text(patient): patient for patient in map(cells.patient, rows) if patient}
    for patient in cells.benchmark.exclude_patients:
        if normalised_text(patient) not in id_by_normalised:
            hint = did_you_mean(patient, id_by_normalised.values())
            yield Problem(
                UNKNOWN_PATIENT,
                f"{cells.table.path}: `exclude_patients` lists {patient!r}, but the table has no such patient{hint}",
                file=cells.table.path,
                patient=patient,
                remedies=(
                    Remedy(Action.SET_KEY, "exclude_patients"),
                    Remedy(Action.REMOVE_FROM_KEY, "exclude_patients", patient),
                ),
            )


def incomplete_patients(
    cells: NamedCells, rows: Sequence[SheetRow], label_reasons: Mapping[int, str]
) -> dict[str, str]:
    """Finds the patients with a row that lacks a usable label, an image or a mask. Gives the reason for each id.

    `label_reasons` says, by row number, why a label is not usable. The whole patient is left out, since dropping one
    lesion could turn a positive patient negative.
    """
    reasons: dict[str, list[str]] = {}
    for row in rows:
        patient = cells.patient(row)
        if not patient:
            continue
        if row.number in label_reasons:
            reasons.setdefault(patient, []).append(label_reasons[row.number])
        elif _columns_lacking_files(cells, row):
            reasons.setdefault(patient, []).append(WITHOUT_FILES)
    return {patient: min(patient_reasons) for patient, patient_reasons in reasons.items()}


def describe_rows(cells: NamedCells, excluded: Mapping[str, str]) -> list[TableRow]:
    """Every row from the header to the last filled one, with the reason if it is left out.

    `excluded` has the reason for each patient who is left out.
    """
    reason_by_id = {normalised_text(patient): reason for patient, reason in excluded.items()}
    last_patient_row = rows_above_totals(cells)[-1].number
    filled_rows = {}
    for row in cells.table.rows:
        patient = cells.patient(row)
        reason = reason_by_id.get(normalised_text(patient))
        if row.number > last_patient_row:
            reason = "the row holds totals"
        elif reason == WITHOUT_FILES:
            reason = _describe_lacking_files(cells, row)
        filled_rows[row.number] = TableRow(row.number, patient, cells.lesion_name(row), reason)
    row_numbers = range(cells.table.header_end + 1, cells.table.rows[-1].number + 1)
    return [filled_rows.get(number) or TableRow(number, left_out="the row is empty") for number in row_numbers]


def _is_summary_row(cells: NamedCells, row: SheetRow) -> bool:
    """Whether the row's id is a word such as `Total`. In a row without an id, the first filled cell is tested."""
    first_filled_cell = next(cell for cell in row.cells if cell)
    heading = cells.text(row, cells.benchmark.patient) or first_filled_cell
    return normalised_text(heading).rstrip(":") in SUMMARY_WORDS


def _columns_lacking_files(cells: NamedCells, row: SheetRow) -> list[str]:
    """The columns in which the row needs an image or a mask, and has none."""
    benchmark = cells.benchmark
    needed = [image_columns.image for image_columns in benchmark.images.values()]
    if benchmark.has_masks:
        needed += benchmark.mask_columns
    return [column for column in dict.fromkeys(needed) if not cells.filled_text(row, column)]


def _describe_lacking_files(cells: NamedCells, row: SheetRow) -> str:
    """Says why this row is left out, given that its patient lacks a file."""
    if columns := _columns_lacking_files(cells, row):
        return f"no image or mask under {', '.join(map(repr, columns))}"
    return "another lesion of this patient lacks an image or a mask"
