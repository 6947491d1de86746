"""Whether every row has an id, and no two rows have the same."""

from collections.abc import Iterator, Sequence

from harness.cohort.reading.named_cells import NamedCells
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy

NO_PATIENT_ID = "no patient id"
ID_SPELT_IN_TWO_WAYS = "id spelt in two ways"
DUPLICATE_ROW = "duplicate row"


def id_problems(cells: NamedCells, rows: Sequence[SheetRow]) -> Iterator[Problem]:
    """Each row that lacks an id, spells an earlier id in another way, or repeats an earlier patient and lesion."""
    first_row_of_patient: dict[str, SheetRow] = {}
    first_row_of_lesion: dict[tuple[str, str], SheetRow] = {}
    for row in rows:
        patient = cells.patient(row)
        if not patient:
            cause = "no patient id; every row needs one, also where cells are merged"
            yield _id_problem(cells, NO_PATIENT_ID, row, cause)
            continue
        patient_row = first_row_of_patient.setdefault(normalised_text(patient), row)
        lesion_row = first_row_of_lesion.setdefault((patient, normalised_text(cells.lesion_name(row))), row)
        first_spelling = cells.patient(patient_row)
        if patient != first_spelling:
            cause = (
                f"the id {patient!r} differs from {first_spelling!r} in row {patient_row.number} "
                "only by case or spacing; spell one patient one way"
            )
            yield _id_problem(cells, ID_SPELT_IN_TWO_WAYS, row, cause)
        elif lesion_row is not row:
            cause = f"duplicate of row {lesion_row.number} (patient {patient!r})"
            remedies = [CORRECT_TABLE]
            if not cells.benchmark.lesion:
                cause += "; if they are two lesions, name a `lesion` column"
                remedies.append(Remedy(Action.SET_KEY, "lesion"))
            yield _id_problem(cells, DUPLICATE_ROW, row, cause, remedies)


def _id_problem(
    cells: NamedCells, kind: str, row: SheetRow, cause: str, remedies: Sequence[Remedy] = (CORRECT_TABLE,)
) -> Problem:
    """A problem whose message names only the row, and which belongs beside the row's id."""
    table = cells.table
    return Problem(
        kind,
        f"{table.where(row)}: {cause}",
        file=table.path,
        patient=cells.patient(row) or None,
        row=row.number,
        column=table.header[cells.roles.positions[cells.benchmark.patient]],
        remedies=tuple(remedies),
    )
