"""From a benchmark's table to its cohort."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.cohort.benchmark import Benchmark
from harness.cohort.checks import identity, ids
from harness.cohort.columns.categories import canonical, usual_spellings
from harness.cohort.columns.roles import named_columns
from harness.cohort.model import Cohort, FeatureRow, Lesion
from harness.cohort.reading import exclusions, scan_files
from harness.cohort.reading.labels import RowLabels, read_labels
from harness.cohort.reading.named_cells import NamedCells
from harness.cohort.reading.values import AsTrained, ColumnValues, ValueReader
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.cohort.spreadsheet.table import read_table
from harness.errors import InputError
from harness.problems import Action, Problem, Remedy

NO_LABEL_COLUMN = "no label column"


def load_cohort(
    benchmark: Benchmark,
    folder: Path,
    *,
    labelled: bool = True,
    as_trained: AsTrained | None = None,
    trained_units: Mapping[str, str] | None = None,
) -> tuple[Cohort, list[Problem]]:
    """Reads the table of a benchmark file that lies in `folder`.

    The problems are returned, so that the caller can list them together with those of the images. InputError is raised
    only where the table is too broken to look further.

    For a saved model, `as_trained` gives each column's categories in training (None for numbers), and `trained_units`
    the units of its numbers.
    """
    if labelled and benchmark.label is None:
        message = "the benchmark file needs a [label] table with the label's `column`"
        raise InputError(Problem(NO_LABEL_COLUMN, message, remedies=(Remedy(Action.SET_KEY, "label.column"),)))
    cohort, problems = _read_cohort(benchmark, folder, labelled, as_trained or {}, trained_units or {})
    # The search for duplicate patients comes last, when the table's text no longer fills the memory.
    return replace(cohort, doubts=[*cohort.doubts, *identity.identity_doubts(cohort)]), problems


def _read_cohort(
    benchmark: Benchmark, folder: Path, labelled: bool, as_trained: AsTrained, trained_units: Mapping[str, str]
) -> tuple[Cohort, list[Problem]]:
    """Reads the table, leaves patients out, and turns each remaining row into a lesion."""
    titles = named_columns(benchmark, labelled)
    table = read_table(benchmark.table_path(folder), titles, benchmark.sheet, benchmark.encoding)
    cells = NamedCells(benchmark, table, labelled)

    # The patients under `exclude_patients` are dropped first, so that none of their other cells is read.
    patient_rows = exclusions.rows_above_totals(cells)
    rows, listed_patients = exclusions.drop_listed_patients(cells, patient_rows)
    labels = read_labels(cells, rows, benchmark.label) if labelled and benchmark.label else RowLabels()
    excluded = exclusions.incomplete_patients(cells, rows, labels.reasons_to_exclude)
    excluded |= dict.fromkeys(listed_patients, exclusions.LISTED)
    included_rows = [row for row in rows if cells.patient(row) and cells.patient(row) not in excluded]

    columns = cells.columns(included_rows)
    values = ValueReader(
        benchmark,
        cells.roles,
        columns,
        with_outcomes=labels.any_are_known,
        as_trained=as_trained,
        trained_units=trained_units,
    ).read()
    site_and_clinical_columns = [name for name in (benchmark.site, *benchmark.clinical_columns) if name]
    cohort = Cohort(
        benchmark,
        table.path,
        lesions=_lesions(cells, included_rows, labels, values),
        exclusions=dict(sorted(Counter(excluded.values()).items())),
        spellings={name: usual_spellings(columns[name].cells) for name in site_and_clinical_columns},
        doubts=[*table.doubts, *values.doubts],
        units=values.units,
        rows=exclusions.describe_rows(cells, excluded),
    )
    problems = [
        *ids.id_problems(cells, rows),
        *exclusions.unknown_patient_problems(cells, patient_rows),
        *labels.problems,
        *values.problems,
        *scan_files.count_problems(cells, included_rows),
        *identity.patient_problems(cohort),
    ]
    return cohort, problems


def _lesions(cells: NamedCells, rows: Sequence[SheetRow], labels: RowLabels, values: ColumnValues) -> list[Lesion]:
    """One lesion for each row, sorted by patient and lesion. `values` are those of the same rows."""
    benchmark = cells.benchmark
    lesions = []
    for index, row in enumerate(rows):
        images = scan_files.image_sources(cells, row)
        masks = scan_files.mask_sources(cells, row, images)
        follow_ups = {endpoint: column[index] for endpoint, column in values.follow_ups.items()}
        lesion = Lesion(
            row=row.number,
            patient=cells.patient(row),
            name=cells.lesion_name(row),
            label=labels.classes.get(row.number),
            site=canonical(cells.filled_text(row, benchmark.site)),
            images=images,
            masks=masks,
            clinical={name: column[index] for name, column in values.clinical.items()},
            features=FeatureRow(values.feature_positions, values.features[index]),
            pinned_fold=canonical(cells.filled_text(row, benchmark.fold_column)) or None,
            true_risk=values.true_risks[index] if values.true_risks else None,
            comparator_values={name: column[index] for name, column in values.comparator_values.items()},
            second_masks=scan_files.second_mask_sources(cells, row, masks),
            survival={endpoint: follow_up for endpoint, follow_up in follow_ups.items() if follow_up},
        )
        lesions.append(lesion)
    return sorted(lesions, key=lambda lesion: (normalised_text(lesion.patient), lesion.name))
