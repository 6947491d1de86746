"""From a benchmark's table to its cohort."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from harness.cohort.benchmark import Benchmark, Label, ValueOrColumn, is_count
from harness.cohort.checks import identity
from harness.cohort.checks.label_leaks import timing_doubts
from harness.cohort.columns import coding, comparators, survival, titles
from harness.cohort.columns.categories import canonical, usual_spellings
from harness.cohort.columns.cells import ColumnReader
from harness.cohort.columns.column import NA_SPELLINGS, Column, empty_texts
from harness.cohort.columns.missing_codes import ColumnContent, missing_code_doubts
from harness.cohort.columns.paths import locate
from harness.cohort.columns.roles import Roles, named_columns
from harness.cohort.model import Cohort, FeatureRow, ImageSource, Lesion, MaskSource, TableRow
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet, read_table
from harness.config import did_you_mean
from harness.errors import InputError
from harness.imaging.formats.sources import VolumeSelector

TICKS_SHOW_FROM = 10
"""Fewer new patients of a frozen model may all have 1 or no value by chance."""
SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average", "median", "合计", "总计", "平均")
WITHOUT_FILES = "without an image or mask"

AsTrained = Mapping[str, Sequence[str] | None]
"""By column, the categories that a frozen model met in training, or None where it met numbers."""


def load_cohort(
    benchmark: Benchmark,
    folder: Path,
    *,
    labelled: bool = True,
    as_trained: AsTrained | None = None,
    trained_units: Mapping[str, str] | None = None,
) -> tuple[Cohort, list[str]]:
    """The cohort and its problems, returned so that the caller can list those of the images with them.

    `trained_units` is the `Cohort.units` that a frozen model was trained on. Raises InputError when the table is too
    broken to look further.
    """
    cohort, problems = _read(benchmark, folder, labelled, as_trained or {}, trained_units or {})
    # Only now, when the table's text no longer fills the memory.
    return replace(cohort, doubts=[*cohort.doubts, *identity.identity_doubts(cohort)]), problems


def _read(
    benchmark: Benchmark, folder: Path, labelled: bool, as_trained: AsTrained, units: Mapping[str, str]
) -> tuple[Cohort, list[str]]:
    if labelled and benchmark.label is None:
        raise InputError("the benchmark file needs a [label] table with the label's `column`")
    named = named_columns(benchmark, labelled)
    table = read_table(benchmark.table_path(folder), named, benchmark.sheet, benchmark.encoding)
    reader = _Reader(benchmark, table, Roles(benchmark, table, labelled))
    named_out = reader.leave_out(benchmark.exclude_patients)
    labels = reader.labels(benchmark.label) if labelled and benchmark.label else {}
    excluded = reader.excluded_patients(labels) | dict.fromkeys(named_out, "listed under exclude_patients")
    cohort = reader.cohort(excluded, labels, as_trained, units)
    cohort = replace(cohort, doubts=[*table.doubts, *cohort.doubts], rows=reader.table_rows(table, excluded))
    ids = [(reader.patient(row), reader.cell(row, benchmark.lesion)) for row in reader.table.rows]
    problems = list(identity.id_problems(reader.table, ids, names_lesions=bool(benchmark.lesion)))
    problems += [*reader.problems, *identity.patient_problems(cohort)]
    return cohort, problems


def _without_totals(table: Spreadsheet, patient: int) -> Spreadsheet:
    """A row of sums or means under the patients is not one of them. A row with an id of its own always is."""
    rows = list(table.rows)
    while len(rows) > 1:
        if (
            normalised_text(rows[-1].cells[patient] or next(filter(None, rows[-1].cells))).rstrip(":")
            not in SUMMARY_ROWS
        ):
            break
        rows.pop()
    return replace(table, rows=rows)


def _label_meanings(label: Label, missing: Sequence[str]) -> dict[str, int | str]:
    """Each accepted spelling with its class, or with the reason it excludes the patient."""
    stated: dict[str, int | str] = {}
    for meaning, values in ((1, label.positive), (0, label.negative), ("excluded label", label.exclude)):
        for value in values:
            if not value.strip() and isinstance(meaning, int):
                raise InputError("[label]: an empty label cannot stand for a class")
            if stated.setdefault(canonical(value), meaning) != meaning:
                raise InputError(f"[label]: {value!r} is given two meanings")
    usual: dict[str, int | str] = dict.fromkeys(empty_texts(missing), "no label")
    if not label.positive:
        usual = dict.fromkeys(("1", "yes", "true"), 1) | usual
    if not label.negative:
        usual = dict.fromkeys(("0", "no", "false"), 0) | usual
    return usual | stated


class _Reader:
    def __init__(self, benchmark: Benchmark, table: Spreadsheet, roles: Roles) -> None:
        self.benchmark, self.roles, self.columns = benchmark, roles, roles.positions
        self.table = _without_totals(table, self.columns[benchmark.patient])
        self.problems: list[str] = []
        self._empty_texts = cache(lambda name: empty_texts(roles.missing(name)))

    def cell(self, row: SheetRow, column: str | None) -> str:
        return str(row.cells[self.columns[column]]) if column in self.columns else ""

    def filled(self, row: SheetRow, column: str | None) -> str:
        """The cell, unless it counts as empty."""
        cell = self.cell(row, column)
        return "" if not cell or canonical(cell) in self._empty_texts(column) else cell

    def patient(self, row: SheetRow) -> str:
        cell = self.cell(row, self.benchmark.patient)
        return "" if normalised_text(cell) in NA_SPELLINGS else cell

    def leave_out(self, ids: Sequence[str]) -> set[str]:
        """Drops these patients' rows before any other cell of theirs is read, and returns those that it found."""
        present = {normalised_text(patient): patient for patient in map(self.patient, self.table.rows) if patient}
        self.problems += [
            f"{self.table.path}: `exclude_patients` lists {patient!r}, but the table has no such patient"
            + did_you_mean(patient, present.values())
            for patient in ids
            if normalised_text(patient) not in present
        ]
        found = present.keys() & set(map(normalised_text, ids))
        self.table = replace(
            self.table, rows=[row for row in self.table.rows if normalised_text(self.patient(row)) not in found]
        )
        return {present[patient] for patient in found}

    def labels(self, label: Label) -> dict[int, int | str]:
        """By row number: the class, or the reason for exclusion."""
        meanings = _label_meanings(label, self.roles.missing(label.column))
        column = Column(self.table, self.table.rows, self.columns[label.column], label.column, ())
        if not (label.positive or label.negative or coding.one_is_positive(column.whole_title)):
            self.problems.append(
                f"{self.table.path}: under the title {column.whole_title!r}, 1 or yes may mean a negative patient; "
                "list the values of each class under `positive` and `negative` in [label]"
            )
        labels = {}
        for row in self.table.rows:
            cell = self.cell(row, label.column)
            if canonical(cell) in meanings:
                labels[row.number] = meanings[canonical(cell)]
            else:
                self.problems.append(
                    f"{self.table.where(row, self.columns[label.column])}: unknown label {cell!r}; "
                    "correct it, or list it under `positive`, `negative` or `exclude` in [label]"
                )
        return labels

    def excluded_patients(self, labels: dict[int, int | str]) -> dict[str, str]:
        """Whole patients go: dropping one lesion could turn a positive patient negative."""
        reasons: dict[str, list[str]] = {}
        for row in filter(self.patient, self.table.rows):
            label = labels.get(row.number)
            if isinstance(label, str):
                reasons.setdefault(self.patient(row), []).append(label)
            elif self._lacking_files(row):
                reasons.setdefault(self.patient(row), []).append(WITHOUT_FILES)
        return {patient: min(found) for patient, found in reasons.items()}

    def _lacking_files(self, row: SheetRow) -> list[str]:
        """The columns in which the row needs an image or a mask, and has none."""
        columns = [image_columns.image for image_columns in self.benchmark.images.values()]
        columns += self.benchmark.mask_columns if self.benchmark.has_masks else []
        return [column for column in dict.fromkeys(columns) if not self.filled(row, column)]

    def table_rows(self, whole: Spreadsheet, excluded: Mapping[str, str]) -> list[TableRow]:
        """`whole` is the table before any row was dropped."""
        reasons = {normalised_text(patient): reason for patient, reason in excluded.items()}
        last_patient_row = _without_totals(whole, self.columns[self.benchmark.patient]).rows[-1].number
        filled_rows = {}
        for row in whole.rows:
            reason = reasons.get(normalised_text(self.patient(row)))
            if row.number > last_patient_row:
                reason = "the row holds totals"
            elif reason == WITHOUT_FILES and (lacking := self._lacking_files(row)):
                reason = f"no image or mask under {', '.join(map(repr, lacking))}"
            elif reason == WITHOUT_FILES:
                reason = "another lesion of this patient lacks an image or a mask"
            lesion = self.cell(row, self.benchmark.lesion)
            filled_rows[row.number] = TableRow(row.number, self.patient(row), lesion, reason)
        numbers = range(whole.header_end + 1, whole.rows[-1].number + 1)
        return [filled_rows.get(number) or TableRow(number, left_out="the row is empty") for number in numbers]

    def cohort(
        self, excluded: dict[str, str], labels: dict[int, int | str], as_trained: AsTrained, units: Mapping[str, str]
    ) -> Cohort:
        benchmark, listed = self.benchmark, self.benchmark.clinical_columns
        rows = [row for row in self.table.rows if (patient := self.patient(row)) and patient not in excluded]
        columns = {own: Column(self.table, rows, i, own, self.roles.missing(own)) for own, i in self.columns.items()}
        measured = [name for name in listed if name not in benchmark.categories]
        sizes, parts = [benchmark.size] if benchmark.size else [], benchmark.score_columns if labels else []
        in_numbers = [columns[name] for name in (*measured, *self.roles.features, *sizes, *parts)]
        cells = ColumnReader(in_numbers, self.roles.general_codes, units)
        signs = [name for name in parts if not titles.is_rating(name)]  # "MVI, reader 1" is no pathology finding.
        timed = dict.fromkeys((*listed, *self.roles.features, *sizes, *signs))
        cells.doubts += timing_doubts(columns[name] for name in timed)

        contents: dict[str, ColumnContent] = dict.fromkeys(self.roles.features, "feature")
        contents |= dict.fromkeys((*listed, *sizes, *parts), "measurement")
        contents |= dict.fromkeys((endpoint.time for endpoint in benchmark.survival), "time")

        def read_numbers(name: str) -> np.ndarray:
            values = cells.numbers(columns[name], as_trained=name in as_trained)
            cells.doubts += missing_code_doubts(columns[name], values, contents.get(name, "measurement"))
            return values

        numbers = cache(read_numbers)
        clinical: dict[str, Sequence[float | str | None]] = {}
        for name in sorted(listed):
            known = as_trained.get(name)
            is_number = known is None if name in as_trained else name in measured and columns[name].holds_numbers()
            clinical[name] = numbers(name).tolist() if is_number else cells.categories(columns[name], known)
        positions = {name: position for position, name in enumerate(self.roles.features)}
        features = np.empty((len(rows), len(positions)))
        for name, position in positions.items():  # One at a time, and not kept: there may be millions of cells.
            features[:, position] = read_numbers(name)
            columns[name].forget_cells()
        for name, values in (*clinical.items(), *zip(positions, features.T, strict=True)):
            if (name not in as_trained or len(rows) >= TICKS_SHOW_FROM) and name not in benchmark.categories:
                cells.doubt_ticks(columns[name], values)
        compared = {name: comparators.as_ones_and_zeros(columns[name]) or numbers(name).tolist() for name in parts}
        compared |= {name: numbers(name).tolist() for name in sizes}
        self.problems += comparators.problems(benchmark, columns, compared, with_scores=bool(parts))
        endpoints = {}
        for endpoint in benchmark.survival if labels else ():
            time, event = columns[endpoint.time], columns[endpoint.event]
            times = numbers(endpoint.time).tolist()
            endpoints[endpoint.title] = survival.follow_ups(endpoint, times, time, event, self.problems)
            cells.doubts += survival.unknown_event_doubts(endpoint, event)
        risks = numbers(benchmark.true_risk).tolist() if benchmark.true_risk in columns else None
        self.problems += cells.problems
        lesions = []
        for index, row in enumerate(rows):
            label = labels.get(row.number)
            images = {name: self._image(row, name) for name in benchmark.images}
            is_drawn = benchmark.mask_columns and all(self.filled(row, column) for column in benchmark.mask_columns)
            masks = {name: self._mask(row, name, images) for name in images if is_drawn}
            seconds = {name: column for name in images if (column := benchmark.second_mask_of(name))}
            is_drawn_twice = all(self.filled(row, column) for column in seconds.values())
            lesion = Lesion(
                row=row.number,
                patient=self.patient(row),
                name=self.cell(row, benchmark.lesion),
                label=label if isinstance(label, int) else None,
                site=canonical(self.filled(row, benchmark.site)),
                images=images,
                masks=masks,
                second_masks={
                    n: replace(masks[n], path=self._path(row, c)) for n, c in seconds.items() if is_drawn_twice
                },
                survival={title: own for title, values in endpoints.items() if (own := values[index])},
                clinical={name: values[index] for name, values in clinical.items()},
                features=FeatureRow(positions, features[index]),
                pinned_fold=canonical(self.filled(row, benchmark.fold_column)) or None,
                true_risk=risks[index] if risks else None,
                compared={name: values[index] for name, values in compared.items()},
            )
            lesions.append(lesion)
        lesions.sort(key=lambda lesion: (normalised_text(lesion.patient), lesion.name))
        spellings = {own: usual_spellings(columns[own].cells) for own in (benchmark.site, *listed) if own}
        exclusions = dict(sorted(Counter(excluded.values()).items()))
        return Cohort(benchmark, self.table.path, lesions, exclusions, spellings, cells.doubts, cells.units)

    def _image(self, row: SheetRow, name: str) -> ImageSource:
        columns = self.benchmark.images[name]
        phase, echo = self._count(row, columns.phase), self._count(row, columns.echo)
        pick = VolumeSelector(name.partition("_")[0], self._chosen(row, columns.series), phase, echo)
        return ImageSource(self._path(row, columns.image), pick)

    def _mask(self, row: SheetRow, name: str, images: dict[str, ImageSource]) -> MaskSource:
        benchmark, columns = self.benchmark, self.benchmark.images[name]
        path = self._path(row, columns.mask or benchmark.mask)
        segment = self._chosen(row, columns.segment or benchmark.segment)
        return MaskSource(path, segment, images[name if columns.mask else str(benchmark.drawn_on)])

    def _chosen(self, row: SheetRow, choice: ValueOrColumn | None) -> str | None:
        if not choice or not choice.column:
            return choice.value if choice else None
        cell = self.filled(row, choice.column)
        return canonical(cell) if canonical(cell).isdecimal() else cell or None

    def _count(self, row: SheetRow, choice: ValueOrColumn | None) -> int | None:
        text = self._chosen(row, choice)
        if choice and choice.column and text and not is_count(text):
            where = self.table.where(row, self.columns[choice.column])
            self.problems.append(f"{where}: {text!r} is not a number counted from 1")
        return int(text) if text and is_count(text) else None

    def _path(self, row: SheetRow, column: str | None) -> Path:
        return locate(self.cell(row, column), self.table.path.parent)
