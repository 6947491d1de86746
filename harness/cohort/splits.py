"""Which patients a model learns from, and which it is tested on. Folds are stratified, seeded and by patient."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.cohort.columns.categories import canonical
from harness.cohort.model import Cohort
from harness.cohort.spreadsheet.rows import normalised_text
from harness.errors import EntryUnavailable
from harness.files import digest

MIN_TRAINING_PATIENTS_OF_A_CLASS = 2
CLASSES = {1: "positive", 0: "negative"}


@dataclass(frozen=True)
class Split:
    name: str
    role: Literal["fold", "external", "all"]
    repeat: int
    train: frozenset[str]
    test: frozenset[str]


def benchmark_splits(cohort: Cohort, repeats: int = 1) -> list[Split]:
    """The folds of each repeat and, where there are external sites, one more split that trains on all the folds."""
    folds = [split for repeat in range(repeats) for split in fold_splits(assign_folds(cohort, repeat), repeat)]
    external = external_patients(cohort)
    return [*folds, external_split(development_patients(cohort), external)] if external else folds


def fold_splits(fold_of: Mapping[str, int], repeat: int = 0) -> list[Split]:
    tests = {k: frozenset(p for p in fold_of if fold_of[p] == k) for k in sorted(set(fold_of.values()))}
    return [Split(f"fold-{k}", "fold", repeat, frozenset(fold_of) - test, test) for k, test in tests.items()]


def external_split(train: Iterable[str], test: Iterable[str]) -> Split:
    """For a frozen model, `train` is empty."""
    return Split("external", "external", 0, frozenset(train), frozenset(test))


def whole_split(cohort: Cohort) -> Split:
    return Split("all", "all", 0, frozenset(development_patients(cohort)), frozenset())


def external_patients(cohort: Cohort) -> list[str]:
    sites = set(map(canonical, cohort.benchmark.external_sites))
    return [patient for patient, lesions in cohort.patients.items() if lesions[0].site in sites]


def development_patients(cohort: Cohort) -> list[str]:
    """Those that a model may learn from."""
    external = set(external_patients(cohort))
    return [patient for patient in cohort.patients if patient not in external]


def assign_folds(cohort: Cohort, repeat: int = 0) -> dict[str, int]:
    """Each development patient's fold, from 0."""
    benchmark = cohort.benchmark
    first = {patient: cohort.patients[patient][0] for patient in development_patients(cohort)}
    if benchmark.fold_column:
        pinned = {patient: lesion.pinned_fold or "" for patient, lesion in first.items()}
        names = sorted(set(pinned.values()), key=lambda name: (len(name), name))
        return {patient: names.index(name) for patient, name in pinned.items()}
    # Dealing a sorted deck balances the labels exactly, and the sites within each label.
    seed = [benchmark.seed, repeat] if repeat else benchmark.seed  # Stored runs know the first repeat by its folds.
    deck = sorted(first, key=lambda p: (cohort.labels[p], first[p].site, digest(seed, normalised_text(p))))
    dealt = {patient: position % benchmark.folds for position, patient in enumerate(deck)}
    return {patient: dealt[patient] for patient in first}


def inner_folds(labels: Sequence[int], wanted: int) -> list[int]:
    """The fold of each of a split's training patients, who are already shuffled. A small class makes them fewer."""
    fewer = min(sum(labels), len(labels) - sum(labels))
    folds = min(wanted, fewer)
    if fewer * (folds - 1) // max(folds, 1) < MIN_TRAINING_PATIENTS_OF_A_CLASS:
        raise EntryUnavailable(
            f"a training set has only {fewer} patients of one class, too few for its [search]; "
            "give the searched settings a value with --set"
        )
    deck = sorted(range(len(labels)), key=labels.__getitem__)
    dealt = {patient: position % folds for position, patient in enumerate(deck)}
    return [dealt[patient] for patient in range(len(labels))]


def split_problems(cohort: Cohort) -> Iterator[str]:
    yield from site_problems(cohort)
    if external := external_patients(cohort):
        yield from class_problems(cohort, external, 1, "an AUC at the external sites needs")
    yield from fold_problems(cohort)


def fold_problems(cohort: Cohort) -> Iterator[str]:
    """Every fold needs both classes to score, and enough of each left over to train on."""
    benchmark = cohort.benchmark
    if benchmark.fold_column:
        yield from _pinned_fold_problems(cohort)
    else:
        needed = max(benchmark.folds, 2 * MIN_TRAINING_PATIENTS_OF_A_CLASS)
        yield from class_problems(cohort, development_patients(cohort), needed, f"{benchmark.folds} folds need")


def class_problems(cohort: Cohort, patients: Sequence[str], needed: int, what_needs: str) -> Iterator[str]:
    if not _labels_are_sound(cohort):
        return
    totals = Counter(cohort.labels[patient] for patient in patients)
    for label, name in CLASSES.items():
        if totals[label] < needed:
            yield f"{cohort.table}: too few {name} patients: {totals[label]}, where {what_needs} at least {needed}"


def site_problems(cohort: Cohort) -> Iterator[str]:
    """A mistyped or missing site would put external patients into training."""
    if not cohort.benchmark.external_sites:
        return
    sites = {lesion.site for lesion in cohort.lesions}
    listed = ", ".join(cohort.spelled(cohort.benchmark.site, site) for site in sorted(sites))
    for site in cohort.benchmark.external_sites:
        if canonical(site) not in sites:
            yield f"`external_sites` names {site!r}, but the included patients' sites are {listed}"
    for lesion in cohort.lesions:
        if not lesion.site:
            yield f"{cohort.where(lesion)}: no site, so it is unknown whether the patient is external"


def _labels_are_sound(cohort: Cohort) -> bool:
    """Counts mean nothing until the labels are mended."""
    return bool(cohort.lesions) and all(lesion.label is not None for lesion in cohort.lesions)


def _pinned_fold_problems(cohort: Cohort) -> Iterator[str]:
    first = {patient: cohort.patients[patient][0] for patient in development_patients(cohort)}
    unpinned = (lesion for lesion in first.values() if lesion.pinned_fold is None)
    yield from (f"{cohort.where(lesion)}: no fold in {cohort.benchmark.fold_column!r}" for lesion in unpinned)
    if not _labels_are_sound(cohort):
        return
    totals = Counter(cohort.labels[patient] for patient in first)
    counts = Counter((lesion.pinned_fold, cohort.labels[patient]) for patient, lesion in first.items())
    for fold in sorted({fold for fold, _ in counts if fold}):
        for label, name in CLASSES.items():
            if not 0 < counts[fold, label] <= totals[label] - MIN_TRAINING_PATIENTS_OF_A_CLASS:
                yield (
                    f"{cohort.table}: fold {fold!r} holds {counts[fold, label]} of {totals[label]} {name} "
                    f"patients; it needs one, and must leave {MIN_TRAINING_PATIENTS_OF_A_CLASS} for training"
                )
