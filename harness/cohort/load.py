"""From a benchmark's table to its cohort."""

import fnmatch
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.cohort.benchmark import Benchmark, Choice, is_count
from harness.cohort.categories import canonical, usual_spellings
from harness.cohort.model import Cohort, ImageSource, Lesion, MaskSource
from harness.cohort.paths import locate
from harness.cohort.table import Row, Table, plain, read_table
from harness.cohort.values import NA_SPELLINGS, Cells, label_meanings
from harness.config import did_you_mean
from harness.errors import InputError
from harness.imaging.sources import Pick

SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average", "median", "合计", "总计", "平均")
LEFT_OUT_BY_NAME = "listed under exclude_patients"

AsTrained = Mapping[str, Sequence[str] | None]
"""By clinical column, the categories that a frozen model met in training, or None where it met numbers."""


def load_cohort(
    benchmark: Benchmark, folder: Path, *, labelled: bool = True, as_trained: AsTrained | None = None
) -> tuple[Cohort, list[str]]:
    """The cohort and its problems, returned so that the caller can list those of the images with them.

    Raises InputError when the table is too broken to look further.
    """
    if labelled and benchmark.label is None:
        raise InputError("the benchmark file needs a [label] table with the label's `column`")
    roles = _role_columns(benchmark, labelled)
    path = folder / Path(benchmark.table.replace("\\", "/")).expanduser()
    table = read_table(path, [*roles, *benchmark.clinical], benchmark.sheet, benchmark.encoding)
    reader = _Reader(benchmark, table, roles)
    named_out = reader.leave_out(benchmark.exclude_patients)
    table = reader.table
    labels = reader.labels() if labelled else {}
    excluded = reader.excluded_patients(labels) | dict.fromkeys(named_out, LEFT_OUT_BY_NAME)
    rows = [row for row in table.rows if reader.patient(row) and reader.patient(row) not in excluded]
    lesions = sorted(
        reader.lesions(rows, labels, as_trained or {}), key=lambda lesion: (plain(lesion.patient), lesion.name)
    )
    named = filter(None, (benchmark.site, *benchmark.clinical))
    spellings = {name: usual_spellings(reader.cell(row, name) for row in rows) for name in named}
    cohort = Cohort(benchmark, table.path, lesions, dict(sorted(Counter(excluded.values()).items())), spellings)
    return cohort, [*reader.identity_problems(), *reader.problems, *_patient_problems(cohort)]


def _without_totals(table: Table, patient: int) -> Table:
    """A row of sums or means under the patients is not one of them. A row with an id of its own always is."""
    rows = list(table.rows)
    while len(rows) > 1:
        if plain(rows[-1].cells[patient] or next(filter(None, rows[-1].cells))).rstrip(":") not in SUMMARY_ROWS:
            break
        rows.pop()
    return replace(table, rows=rows)


def _role_columns(benchmark: Benchmark, labelled: bool) -> list[str]:
    named = [benchmark.patient, benchmark.lesion, benchmark.site, *benchmark.file_columns, *benchmark.choice_columns]
    if labelled and benchmark.label:
        named += [benchmark.label.column, benchmark.fold_column, benchmark.true_risk]
    return [column for column in named if column]


class _Reader:
    def __init__(self, benchmark: Benchmark, table: Table, roles: Sequence[str]) -> None:
        self.benchmark, self.table = benchmark, table
        self.problems: list[str] = []
        self.columns: dict[str, int] = {}
        for name in (*roles, *benchmark.clinical):
            self._find(name)
        label = benchmark.label.column if benchmark.label else None
        secret = {plain(c) for c in (benchmark.patient, label, benchmark.true_risk, *benchmark.file_columns) if c}
        self.problems += [
            f"`clinical` lists {name!r}, but no method may see an id, a file name or the label"
            for name in benchmark.clinical
            if plain(name) in secret
        ]
        self.feature_names = self._match_features(secret | set(map(plain, (*roles, *benchmark.clinical))))
        if self.problems:
            raise InputError(self.problems)
        self.table = _without_totals(table, self.columns[benchmark.patient])

    def cell(self, row: Row, column: str | None) -> str:
        return str(row.cells[self.columns[column]]) if column in self.columns else ""

    def patient(self, row: Row) -> str:
        cell = self.cell(row, self.benchmark.patient)
        return "" if plain(cell) in NA_SPELLINGS else cell

    def leave_out(self, ids: Sequence[str]) -> set[str]:
        """Drops these patients' rows before any other cell of theirs is read, and returns those that it found."""
        present = {plain(patient): patient for patient in map(self.patient, self.table.rows) if patient}
        self.problems += [
            f"{self.table.path}: `exclude_patients` lists {patient!r}, but the table has no such patient"
            + did_you_mean(patient, present.values())
            for patient in ids
            if plain(patient) not in present
        ]
        found = present.keys() & set(map(plain, ids))
        self.table = replace(self.table, rows=[row for row in self.table.rows if plain(self.patient(row)) not in found])
        return {present[patient] for patient in found}

    def labels(self) -> dict[int, int | str]:
        """By row number: the class, or the reason for exclusion."""
        label = self.benchmark.label
        assert label is not None
        meanings = label_meanings(label, self.benchmark.missing)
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
        empty = set(map(plain, (*NA_SPELLINGS, *self.benchmark.missing)))
        reasons: dict[str, list[str]] = {}
        for row in filter(self.patient, self.table.rows):
            label = labels.get(row.number)
            if isinstance(label, str):
                reasons.setdefault(self.patient(row), []).append(label)
            elif any(plain(self.cell(row, column)) in empty for column in self.benchmark.file_columns):
                reasons.setdefault(self.patient(row), []).append("without an image or mask")
        return {patient: min(found) for patient, found in reasons.items()}

    def identity_problems(self) -> Iterator[str]:
        spellings: dict[str, Row] = {}
        seen: dict[tuple[str, str], Row] = {}
        for row in self.table.rows:
            patient, where = self.patient(row), self.table.where(row)
            if not patient:
                yield f"{where}: no patient id; every row needs one, also where cells are merged"
                continue
            first = spellings.setdefault(plain(patient), row)
            twin = seen.setdefault((patient, plain(self.cell(row, self.benchmark.lesion))), row)
            if self.patient(first) != patient:
                yield (
                    f"{where}: the id {patient!r} differs from {self.patient(first)!r} in row {first.number} "
                    "only by case or spacing; spell one patient one way"
                )
            elif twin is not row:
                hint = "" if self.benchmark.lesion else "; if they are two lesions, name a `lesion` column"
                yield f"{where}: duplicate of row {twin.number} (patient {patient!r}){hint}"

    def lesions(self, rows: Sequence[Row], labels: dict[int, int | str], as_trained: AsTrained) -> Iterator[Lesion]:
        benchmark = self.benchmark
        measured = [name for name in benchmark.clinical if name not in benchmark.categories]
        number_columns = [self.columns[name] for name in (*measured, *self.feature_names)]
        cells = Cells(self.table, rows, benchmark.missing, number_columns, self.problems)
        clinical: dict[str, Sequence[float | str | None]] = {}
        for name in sorted(benchmark.clinical):
            column, known = self.columns[name], as_trained.get(name)
            is_number = known is None if name in as_trained else name in measured and cells.holds_numbers(column)
            clinical[name] = cells.numbers(column) if is_number else cells.categories(column, known)
        features = {name: cells.numbers(self.columns[name]) for name in self.feature_names}
        risks = cells.numbers(self.columns[benchmark.true_risk]) if benchmark.true_risk in self.columns else None
        for index, row in enumerate(rows):
            label = labels.get(row.number)
            images = {name: self._image(row, name) for name in benchmark.images}
            yield Lesion(
                row=row.number,
                patient=self.patient(row),
                name=self.cell(row, benchmark.lesion),
                label=label if isinstance(label, int) else None,
                site=self._group(row, benchmark.site, cells),
                images=images,
                masks={name: self._mask(row, name, images) for name in images if benchmark.has_masks},
                clinical={name: values[index] for name, values in clinical.items()},
                features={name: values[index] for name, values in features.items()},
                pinned_fold=self._group(row, benchmark.fold_column, cells) or None,
                true_risk=risks[index] if risks else None,
            )

    def _group(self, row: Row, column: str | None, cells: Cells) -> str:
        cell = self.cell(row, column)
        return "" if cells.is_missing(cell) else canonical(cell)

    def _image(self, row: Row, name: str) -> ImageSource:
        columns = self.benchmark.images[name]
        phase, echo = self._count(row, columns.phase), self._count(row, columns.echo)
        pick = Pick(name.partition("_")[0], self._chosen(row, columns.series), phase, echo)
        return ImageSource(self._path(row, columns.image), pick)

    def _mask(self, row: Row, name: str, images: dict[str, ImageSource]) -> MaskSource:
        benchmark, columns = self.benchmark, self.benchmark.images[name]
        path = self._path(row, columns.mask or benchmark.mask)
        segment = self._chosen(row, columns.segment or benchmark.segment)
        return MaskSource(path, segment, images[name if columns.mask else str(benchmark.drawn_on)])

    def _chosen(self, row: Row, choice: Choice | None) -> str | None:
        if not choice or not choice.column:
            return choice.value if choice else None
        cell = self.cell(row, choice.column)
        if plain(cell) in map(plain, (*NA_SPELLINGS, *self.benchmark.missing)):
            return None
        return canonical(cell) if canonical(cell).isdecimal() else cell

    def _count(self, row: Row, choice: Choice | None) -> int | None:
        text = self._chosen(row, choice)
        if choice and choice.column and text and not is_count(text):
            where = self.table.where(row, self.columns[choice.column])
            self.problems.append(f"{where}: {text!r} is not a number counted from 1")
        return int(text) if text and is_count(text) else None

    def _path(self, row: Row, column: str | None) -> Path:
        return locate(self.cell(row, column), self.table.path.parent)

    def _find(self, name: str) -> None:
        try:
            self.columns[name] = self.table.column(name)
        except InputError as error:
            self.problems += error.problems

    def _match_features(self, reserved: set[str]) -> list[str]:
        """A wide pattern such as `*` never takes the label, or a column with another role."""
        free = {title: plain(title) for title in self.table.header if title and plain(title) not in reserved}
        names: set[str] = set()
        for pattern in self.benchmark.features:
            glob = plain(pattern)
            matched = [title for title, key in free.items() if key == glob or fnmatch.fnmatchcase(key, glob)]
            if not matched:
                self.problems.append(f"{self.table.path}: no column matches the `features` pattern {pattern!r}")
            names.update(matched)
        for name in names:
            self._find(name)
        return sorted(names, key=plain)


def _patient_problems(cohort: Cohort) -> Iterator[str]:
    if not cohort.lesions:
        reasons = ", ".join(f"{number} {reason}" for reason, number in cohort.exclusions.items())
        yield f"{cohort.table}: no patient is left ({reasons})"
    for first, *others in cohort.patients.values():
        for lesion in others:
            if (lesion.site, lesion.pinned_fold) != (first.site, first.pinned_fold):
                yield f"{cohort.where(lesion)}: another site or fold than the same patient's row {first.row}"
    # Without images, a copied row of measurements is the only sign of one scan under two patients.
    seen: dict[tuple[str, ...], Lesion] = {}
    for lesion in cohort.lesions:
        values = tuple(map(repr, lesion.features.values()))
        if len(set(values)) >= 10 and (twin := seen.setdefault(values, lesion)) is not lesion:
            yield f"{cohort.where(lesion)}: every feature equals row {twin.row}; is one scan listed twice?"
