"""Which patients a model learns from, and which it is tested on. Folds are stratified, seeded and by patient."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.cohort.columns.categories import canonical
from harness.cohort.model import Cohort, Lesion
from harness.cohort.spreadsheet.rows import normalised_text
from harness.errors import EntryUnavailable
from harness.files import digest
from harness.names import ALL_PATIENTS_SPLIT, EXTERNAL_SPLIT, SplitName
from harness.problems import CORRECT_TABLE, Action, Problem, Remedy, exclude_patient
from harness.stats.folds import stratified_folds

TOO_FEW_PATIENTS = "too few patients"
UNKNOWN_SITE = "unknown site"
NO_SITE = "no site"
NO_FOLD = "no fold"
UNBALANCED_FOLD = "unbalanced fold"

MIN_TRAINING_PATIENTS_OF_A_CLASS = 2
CLASS_NAMES = {1: "positive", 0: "negative"}


@dataclass(frozen=True)
class Split:
    """The ids of the patients that a model is trained on, and of those that it is tested on."""

    name: str
    """Such as `fold-0`, `external` or `all`."""
    role: Literal["fold", "external", "all"]
    repeat: int
    """Which assignment of folds it belongs to, counted from 0."""
    train: frozenset[str]
    test: frozenset[str]


def benchmark_splits(cohort: Cohort, repeats: int = 1) -> list[Split]:
    """The folds of each repeat and, where there are external sites, one more split that trains on all the folds."""
    splits = []
    for repeat in range(repeats):
        splits += fold_splits(assign_folds(cohort, repeat), repeat)
    if external := external_patients(cohort):
        splits.append(external_split(development_patients(cohort), external))
    return splits


def fold_splits(fold_of: Mapping[str, int], repeat: int = 0) -> list[Split]:
    """One split for each fold, which tests on that fold's patients and trains on all others."""
    splits = []
    for fold in sorted(set(fold_of.values())):
        held_out = frozenset(patient for patient in fold_of if fold_of[patient] == fold)
        splits.append(_split(SplitName("fold", fold), frozenset(fold_of) - held_out, held_out, repeat))
    return splits


def external_split(train: Iterable[str], test: Iterable[str]) -> Split:
    """The split that tests on external patients. For a saved model, `train` is empty."""
    return _split(EXTERNAL_SPLIT, train, test)


def all_patients_split(cohort: Cohort) -> Split:
    """The split that trains on all development patients, and tests on nobody."""
    return _split(ALL_PATIENTS_SPLIT, development_patients(cohort), test=())


def external_patients(cohort: Cohort) -> list[str]:
    """The patients of the benchmark file's `external_sites`."""
    external_sites = set(map(canonical, cohort.benchmark.external_sites))
    return [patient for patient, lesions in cohort.patients.items() if lesions[0].site in external_sites]


def development_patients(cohort: Cohort) -> list[str]:
    """The patients that a model may learn from: all but the external ones."""
    external = set(external_patients(cohort))
    return [patient for patient in cohort.patients if patient not in external]


def assign_folds(cohort: Cohort, repeat: int = 0) -> dict[str, int]:
    """Each development patient's fold, counted from 0: that of the `fold_column`, or else a seeded random one.

    Random folds balance the labels exactly, and the sites within each label.
    """
    benchmark = cohort.benchmark
    lesion_of = _first_development_lesions(cohort)
    if benchmark.fold_column:
        pinned = {patient: lesion.pinned_fold or "" for patient, lesion in lesion_of.items()}
        fold_names = sorted(set(pinned.values()), key=lambda name: (len(name), name))  # So 2 comes before 10.
        return {patient: fold_names.index(name) for patient, name in pinned.items()}

    # The first repeat must use the benchmark's seed alone, because stored runs are recognised by that repeat's folds.
    seed = [benchmark.seed, repeat] if repeat else benchmark.seed

    def by_label_site_and_random_key(patient: str) -> tuple[int, str, str]:
        return cohort.labels[patient], lesion_of[patient].site, digest(seed, normalised_text(patient))

    return stratified_folds(lesion_of, benchmark.folds, order_by=by_label_site_and_random_key)


def inner_folds(labels: Sequence[int], wanted: int) -> list[int]:
    """The inner fold of each of a split's training patients, given their labels in an order that is already shuffled.

    There are fewer folds than `wanted` where a class has fewer patients than that.
    """
    positives = sum(labels)
    smaller_class = min(positives, len(labels) - positives)
    folds = min(wanted, smaller_class)
    fewest_left_for_training = smaller_class * (folds - 1) // max(folds, 1)
    if fewest_left_for_training < MIN_TRAINING_PATIENTS_OF_A_CLASS:
        raise EntryUnavailable(
            f"a training set has only {smaller_class} patients of one class, too few for its [search]; "
            "give the searched settings a value with --set"
        )
    fold_of = stratified_folds(range(len(labels)), folds, order_by=lambda position: labels[position])
    return list(fold_of.values())


def split_problems(cohort: Cohort) -> Iterator[Problem]:
    """Everything that keeps the cohort from being split into folds and external sites."""
    yield from site_problems(cohort)
    if external := external_patients(cohort):
        remedies = [CORRECT_TABLE, Remedy(Action.SET_KEY, "external_sites")]
        yield from class_problems(cohort, external, 1, "an AUC at the external sites needs", remedies)
    yield from fold_problems(cohort)


def fold_problems(cohort: Cohort) -> Iterator[Problem]:
    """Checks that every fold has both classes to score, and leaves enough of each to train on."""
    benchmark = cohort.benchmark
    if benchmark.fold_column:
        yield from _pinned_fold_problems(cohort)
        return
    needed = max(benchmark.folds, 2 * MIN_TRAINING_PATIENTS_OF_A_CLASS)
    remedies = [CORRECT_TABLE, Remedy(Action.SET_KEY, "folds")]
    yield from class_problems(cohort, development_patients(cohort), needed, f"{benchmark.folds} folds need", remedies)


def class_problems(
    cohort: Cohort, patients: Sequence[str], needed: int, what_needs: str, remedies: Sequence[Remedy] = (CORRECT_TABLE,)
) -> Iterator[Problem]:
    """One problem for each class with too few of these patients. `what_needs` is a phrase such as "5 folds need"."""
    if not _all_labels_are_known(cohort):
        return
    totals = Counter(cohort.labels[patient] for patient in patients)
    label_column = cohort.benchmark.label.column if cohort.benchmark.label else None
    for label, class_name in CLASS_NAMES.items():
        if totals[label] < needed:
            cause = f"too few {class_name} patients: {totals[label]}, where {what_needs} at least {needed}"
            message = f"{cohort.table}: {cause}"
            yield Problem(TOO_FEW_PATIENTS, message, file=cohort.table, column=label_column, remedies=tuple(remedies))


def site_problems(cohort: Cohort) -> Iterator[Problem]:
    """Checks the sites, since a mistyped or missing one would put external patients into training."""
    benchmark = cohort.benchmark
    if not benchmark.external_sites:
        return
    sites = {lesion.site for lesion in cohort.lesions}
    listed_sites = ", ".join(cohort.usual_spelling(benchmark.site, site) for site in sorted(sites))
    for site in benchmark.external_sites:
        if canonical(site) not in sites:
            yield Problem(
                UNKNOWN_SITE,
                f"`external_sites` names {site!r}, but the included patients' sites are {listed_sites}",
                file=cohort.table,
                column=benchmark.site,
                remedies=(Remedy(Action.SET_KEY, "external_sites"), CORRECT_TABLE),
            )
    for lesion in cohort.lesions:
        if not lesion.site:
            cause = "no site, so it is unknown whether the patient is external"
            yield cohort.problem(NO_SITE, lesion, cause, benchmark.site, _fill_in_or_exclude(lesion))


def _split(name: SplitName, train: Iterable[str], test: Iterable[str], repeat: int = 0) -> Split:
    return Split(str(name), name.role, repeat, frozenset(train), frozenset(test))


def _first_development_lesions(cohort: Cohort) -> dict[str, Lesion]:
    """Each development patient's first lesion, which has the patient's site and pinned fold."""
    return {patient: cohort.patients[patient][0] for patient in development_patients(cohort)}


def _all_labels_are_known(cohort: Cohort) -> bool:
    """Whether every lesion has a label. Until then, counts of the classes mean nothing."""
    return bool(cohort.lesions) and all(lesion.label is not None for lesion in cohort.lesions)


def _fill_in_or_exclude(lesion: Lesion) -> list[Remedy]:
    return [CORRECT_TABLE, exclude_patient(lesion.patient)]


def _pinned_fold_problems(cohort: Cohort) -> Iterator[Problem]:
    """Checks the folds that the table's `fold_column` gives."""
    column = cohort.benchmark.fold_column
    lesion_of = _first_development_lesions(cohort)
    for lesion in lesion_of.values():
        if lesion.pinned_fold is None:
            yield cohort.problem(NO_FOLD, lesion, f"no fold in {column!r}", column, _fill_in_or_exclude(lesion))
    if not _all_labels_are_known(cohort):
        return

    totals = Counter(cohort.labels[patient] for patient in lesion_of)
    counts = Counter((lesion.pinned_fold, cohort.labels[patient]) for patient, lesion in lesion_of.items())
    for fold in sorted({fold for fold, _ in counts if fold}):
        for label, class_name in CLASS_NAMES.items():
            held_out = counts[fold, label]
            if held_out == 0 or totals[label] - held_out < MIN_TRAINING_PATIENTS_OF_A_CLASS:
                message = (
                    f"{cohort.table}: fold {fold!r} holds {held_out} of {totals[label]} {class_name} patients; "
                    f"it needs one, and must leave {MIN_TRAINING_PATIENTS_OF_A_CLASS} for training"
                )
                yield Problem(UNBALANCED_FOLD, message, file=cohort.table, column=column, remedies=(CORRECT_TABLE,))
